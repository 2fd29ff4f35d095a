"""DAFormer's decode head."""

from mmseg.registry import MODELS

from tests.utils.segmentors import load_model_config


def test_parameter_count_matches_documented_layers():
    head = MODELS.build(dict(load_model_config("daformer_mitb5")["decode_head"], num_classes=19))
    projections = 1024 * 256 + 4 * 256
    pointwise = 1024 * 256 + 2 * 256
    depthwise = 1024 * (9 + 2)
    fusion = 9 * 1024 * 256 + 2 * 256
    classifier = 257 * 19
    expected = projections + 4 * pointwise + 3 * depthwise + fusion + classifier
    assert sum(parameter.numel() for parameter in head.parameters()) == expected
