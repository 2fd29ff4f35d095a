"""Deciding whether a Hugging Face model predicts depth in metres or inverse depth."""

from types import SimpleNamespace

import pytest

from dalab import InputError
from dalab.depth_estimation.monocular import predicts_metres


def build_config(model_type, backbone=None, **options):
    backbone_config = SimpleNamespace(model_type=backbone) if backbone else None
    return SimpleNamespace(model_type=model_type, backbone_config=backbone_config, **options)


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        *((build_config(name), True) for name in ("depth_pro", "glpn", "tipsv2_dpt", "zoedepth")),
        (build_config("depth_anything", depth_estimation_type="relative"), False),
        (build_config("depth_anything", depth_estimation_type="metric"), True),
        (build_config("dpt"), False),
        (build_config("dpt", "beit"), False),
        (build_config("dpt", "dinov2", add_projection=True), True),
        (build_config("future", depth_estimation_type="metric"), True),
        (build_config("future", dalab_depth_output="inverse"), False),
        (build_config("dpt", dalab_depth_output="metres"), True),
    ],
)
def test_output_unit_follows_the_config(config, expected):
    assert predicts_metres(config, "my/model") is expected


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (build_config("future"), "my/model.*'future'.*dalab_depth_output"),
        (build_config("future", depth_estimation_type="relative"), "dalab_depth_output"),
        (build_config("dpt", "dinov2", add_projection=False), "dalab_depth_output"),
        (build_config("future", dalab_depth_output="meters"), "Did you mean 'metres'"),
        (build_config("chmv2"), "canopy height"),
        (build_config("prompt_depth_anything", depth_estimation_type="metric"), "prompt"),
    ],
)
def test_undetermined_or_unsupported_output_is_rejected(config, message):
    with pytest.raises(InputError, match=message):
        predicts_metres(config, "my/model")
