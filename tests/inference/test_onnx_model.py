"""Loading exported files."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from dalab import InputError
from dalab.inference.onnx_model import OnnxModel

onnx = pytest.importorskip("onnx")
RELEASED_MODEL_PATH = Path(__file__).parents[1] / "fixtures/release_0_1_0/model.onnx"


def test_released_file_has_no_model_hash():
    assert OnnxModel(RELEASED_MODEL_PATH).metadata.model_hash is None


def test_unreadable_and_foreign_files_are_rejected(tmp_path):
    (tmp_path / "truncated.onnx").write_bytes(RELEASED_MODEL_PATH.read_bytes()[:999])
    model_proto = onnx.load(RELEASED_MODEL_PATH)
    onnx.helper.set_model_props(model_proto, {})
    onnx.save(model_proto, tmp_path / "foreign.onnx")
    for name, message in (
        ("truncated", "Cannot read"),
        ("foreign", "not written by"),
        ("missing", "Cannot read"),
    ):
        with pytest.raises(InputError, match=message):
            OnnxModel(tmp_path / f"{name}.onnx")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2, "classes": None}, "format 2.*Upgrade dalab"),
        ({"align_corners": "maybe"}, "damaged: 'align_corners'"),
        ({"scale": [0, 64]}, "`scale`"),
    ],
)
def test_invalid_metadata_is_rejected(changes, message, tmp_path):
    model = OnnxModel(RELEASED_MODEL_PATH)
    onnx.helper.set_model_props(
        model.model_proto, {"dalab": json.dumps(model.metadata.model_dump() | changes)}
    )
    onnx.save(model.model_proto, tmp_path / "model.onnx")
    with pytest.raises(InputError, match=rf"model\.onnx.*{message}"):
        OnnxModel(tmp_path / "model.onnx")


@pytest.mark.slow
def test_runtimes_send_no_telemetry():
    code = (
        f"import dalab, os, sys; dalab.load({str(RELEASED_MODEL_PATH)!r}, runtime='openvino');"
        "assert os.environ['ORT_DISABLE_TELEMETRY'] == '1' and 'openvino' in sys.modules;"
        "assert 'openvino_telemetry' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
