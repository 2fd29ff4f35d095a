"""Which existing files `export` replaces."""

import pytest

from dalab import InputError
from dalab.deployment.onnx_export import check_onnx_output


def test_overwrite_replaces_only_an_export_of_dalab(tmp_path):
    onnx = pytest.importorskip("onnx")
    path = tmp_path / "model.onnx"
    model_proto = onnx.ModelProto(ir_version=8)
    for content in (b"user content", model_proto.SerializeToString()):
        path.write_bytes(content)
        with pytest.raises(InputError, match="not a model that dalab exported"):
            check_onnx_output(path, overwrite=True)
    model_proto.metadata_props.add(key="dalab", value="{}")
    path.write_bytes(model_proto.SerializeToString())
    check_onnx_output(path, overwrite=True)
    with pytest.raises(InputError, match="`overwrite`"):
        check_onnx_output(path, overwrite=False)
