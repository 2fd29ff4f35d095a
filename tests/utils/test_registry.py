import pytest
from mmengine.registry import Registry
from mmseg.registry import MODELS
from torch import nn

from dalab.utils.errors import InputError
from dalab.utils.registry import build_registered, check_options, explain_build_errors

PARENT_REGISTRY = Registry("test_parts", scope="test_parent")
REGISTRY = Registry("test_parts", parent=PARENT_REGISTRY, scope="test_child")


@PARENT_REGISTRY.register_module()
class ColourShift(nn.Module):
    def __init__(self, labelled=True):
        super().__init__()
        self.labelled = labelled


@REGISTRY.register_module()
class ForwardsKeywords(ColourShift):
    def __init__(self, strength=1, **options):
        super().__init__(**options)


class ConsumesKeywords(ColourShift):
    def __init__(self, **options):
        self.extra = options.pop("extra")
        super().__init__(**options)


class StoresKeywords(ColourShift):
    def __init__(self, **options):
        super().__init__()
        self.options = dict(**options)


class NoConstructor(nn.Module):
    pass


def open_stream(labelled=True):
    pass


@pytest.mark.parametrize("target", [ColourShift, ForwardsKeywords, open_stream])
def test_unknown_option_suggests_closest_parameter(target):
    check_options(target, {"labelled": False})
    with pytest.raises(InputError, match=f"{target.__name__} has no option 'labeled'. Did .* 'labelled'"):
        check_options(target, {"labeled": False})


@pytest.mark.parametrize("target", [ConsumesKeywords, StoresKeywords, dict, lambda **options: None])
def test_any_option_is_accepted_if_keywords_are_not_only_forwarded(target):
    check_options(target, {"extra": 1})


def test_module_without_constructor_takes_no_options():
    with pytest.raises(InputError, match="takes no options"):
        check_options(NoConstructor, {"extra": 1})


@pytest.mark.parametrize("part_type", ["ForwardsKeywords", "ColourShift", ColourShift])
def test_build_registered_passes_options(part_type):
    assert build_registered(REGISTRY, dict(type=part_type, labelled=False)).labelled is False


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (dict(type="ColorShift"), "Unknown type 'ColorShift'. Did you mean 'ColourShift'"),
        (dict(type="Zzz"), "Unknown type 'Zzz'. To register .* `custom_imports`"),
        (dict(type="ForwardsKeywords", strenght=2), "Did you mean 'strength'"),
        (dict(strength=2), "dict with a `type`, but got {'strength': 2}"),
        ("ColourShift", "dict with a `type`, but got 'ColourShift'"),
    ],
)
def test_build_registered_rejects_invalid_config(config, message):
    with pytest.raises(InputError, match=message):
        build_registered(REGISTRY, config)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (dict(type="CrosEntropyLoss"), "^loss_decode.0: Unknown type .* Did you mean 'CrossEntropyLoss'"),
        (dict(type="CrossEntropyLoss", loss_wieght=1), "^loss_decode.0: .* Did you mean 'loss_weight'"),
    ],
)
def test_nested_build_error_is_explained_and_other_registries_are_ignored(loss, message):
    config = dict(
        type="FCNHead",
        in_channels=2,
        channels=2,
        num_classes=3,
        init_cfg=dict(type="Normal", layer="Conv2d"),
        loss_decode=[loss],
    )
    with pytest.raises(InputError, match=message), explain_build_errors(MODELS, config):
        MODELS.build(config)


def test_unrelated_build_error_propagates():
    config = dict(type="ColourShift", init_cfg=dict(type="Normal"))
    with pytest.raises(KeyError, match="unrelated"), explain_build_errors(REGISTRY, config):
        raise KeyError("unrelated")
