"""Locating weights in the Hugging Face cache."""

import huggingface_hub
import pytest

from dalab.io.weights import locate_sibling_file, locate_weights


def test_cached_files_need_no_network_access(tmp_path, monkeypatch):
    revision = "a" * 40
    repository = tmp_path / "models--maker--encoder"
    snapshot = repository / "snapshots" / revision
    snapshot.mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(revision)
    for name in ("config.json", "pytorch_model.bin"):
        (snapshot / name).touch()
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_: pytest.fail("The hub was contacted."))
    assert locate_weights("maker/encoder") == snapshot / "pytorch_model.bin"
    assert locate_sibling_file("maker/encoder", "config.json") == snapshot / "config.json"
