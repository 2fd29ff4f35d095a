"""The scale at which domains are scored."""

import pytest

import dalab
from dalab.datasets import scenes
from tests.utils.configs import build_tiny_config

pytestmark = pytest.mark.slow


def test_domain_without_scale_is_scored_as_predict_does(trained_run_directory, synthetic_dataset, tmp_path):
    paths = {kind: str(synthetic_dataset / "val" / kind) for kind in ("images", "labels")}
    run = tmp_path / "run"
    options = {
        "domains.dusk.scale": (32, 16),
        "domains.added": paths,
        "domains.full": {**paths, "scale": None},
    }
    config = build_tiny_config(synthetic_dataset, 1, load_from=str(trained_run_directory))
    scores = dalab.train(config, run, options).domains
    dalab.predict(run, paths["images"], tmp_path / "predictions")
    expected = dalab.score(tmp_path / "predictions/labels", paths["labels"], scenes.CLASSES).to_json()["mIoU"]
    assert scores["added"]["mIoU"] == scores["dusk"]["mIoU"] == pytest.approx(expected, abs=0.1)
    assert abs(scores["full"]["mIoU"] - expected) > 1

    for checkpoint in (run, run / "model.safetensors"):  # `config` itself has no scale
        test_scores = dalab.test(config, checkpoint, {"domains.full": options["domains.full"]}).domains
        assert test_scores["dusk"]["mIoU"] == pytest.approx(expected, abs=0.1)
        assert test_scores["full"]["mIoU"] == pytest.approx(scores["full"]["mIoU"], abs=0.1)
