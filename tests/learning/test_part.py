import pytest
from mmseg.registry import MODELS

from dalab import InputError
from dalab.learning.part import build_parts


@pytest.mark.parametrize(
    "part",
    [
        dict(type="RandomErasing", area=(0.5, 0.2)),
        dict(type="GaussianNoise", std=25),
        dict(type="CutMix", donor="target", aspect=(0, 1)),
        dict(type="FourierTransfer", like="target", beta=9),
        dict(type="Adversarial", maps="entropies"),
        dict(type="MultiViewLabeler", crops=(0.5, 2)),
    ],
)
def test_invalid_option_value_is_rejected(part):
    with pytest.raises(InputError):
        MODELS.build(part)


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (dict(type="ColorJitter"), "Unknown type 'ColorJitter'. Did you mean 'ColourJitter'"),
        (dict(type="ColourJitter", strenght=0.1), "Did you mean 'strength'"),
        (dict(type="Consistency", steam="target"), "Did you mean 'stream'"),
        (dict(type="DepthMix", donor="source", from_label=True), "Did you mean 'from_labels'"),
        (dict(type="DepthMix", donor="source", ground=["road"]), "`ground` only with `from_labels=True`"),
        (dict(type="ArgmaxLabeler", weighting=dict(type="ConfidentPixel")), "weighting: .*'ConfidentPixels'"),
    ],
)
def test_error_names_config_key_and_suggests_correction(part, message):
    with pytest.raises(InputError, match=f"^views.first: .*{message}"):
        build_parts({"first": part}, "views")
