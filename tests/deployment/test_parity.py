"""The decision whether an exported file runs in bfloat16 by default."""

from pathlib import Path

import pytest

from dalab.deployment.parity import PYTORCH_BFLOAT16_ROW, ExportReport


@pytest.mark.parametrize(
    ("openvino_agreement", "pytorch_agreement", "expected"),
    [(99.6, 99.9, True), (99.0, 99.0, True), (99.0, 99.4, False)],
)
def test_bfloat16_needs_high_agreement_or_that_of_pytorch(openvino_agreement, pytorch_agreement, expected):
    agreements = {"onnxruntime": 100, "openvino": openvino_agreement, PYTORCH_BFLOAT16_ROW: pytorch_agreement}
    assert ExportReport(Path("model.onnx"), None, None, 4, agreements, {}).tolerates_bfloat16 == expected
