import inspect

import pytest
import torch
from mmseg.registry import MODELS
from torch.testing import assert_close

from dalab.learning import View
from dalab.learning.class_weights import ClassWeights
from dalab.learning.mixing import Mix
from dalab.ops.masks import sample_box_mask
from tests.utils.learners import build_learner, build_loader_data, build_step


def list_registered_views():
    view_types = [
        view_type
        for view_type in MODELS.module_dict.values()
        if isinstance(view_type, type) and issubclass(view_type, View)
    ]
    # Tested separately: Restyle needs a generator, ReplaceFrames a clip, and Join changes the batch size.
    return [
        view_type
        for view_type in view_types
        if view_type.__module__.startswith("dalab")
        and view_type.__name__ not in ("Restyle", "ReplaceFrames", "Join")
    ]


@pytest.mark.parametrize("view_type", list_registered_views())
def test_view_changes_image_and_keeps_fields_aligned(view_type, device):
    learner, _ = build_learner(device=device)
    step = build_step(learner, build_loader_data(range(24), depth=True), device)
    batch = step.get_labelled_batch("target")
    donor = step.batches["source"].map_fields(lambda field: field.roll(-1, 0))
    original = batch.map_fields(torch.clone)
    is_mix = issubclass(view_type, Mix)
    parameters = inspect.signature(view_type).parameters
    stream_options = {key: "source" for key in ("donor", "like") if key in parameters}
    view = view_type(**stream_options)
    view.attach(step.student, learner.classes.names)
    if issubclass(view_type, ClassWeights):
        augmented = view.to(device)(donor, step)
        assert torch.equal(augmented.image, donor.image)
        assert not torch.equal(augmented.weight, donor.weight)
        assert_close(augmented.weight.sum(), donor.weight.sum())
        return
    augmented = view(batch, step)
    assert torch.equal(batch.image, original.image)
    assert not torch.allclose(augmented.image, batch.image, atol=0.01)
    assert augmented.image.shape == batch.image.shape
    assert augmented.image.min() >= 0
    assert augmented.image.max() <= 1 + 1e-6
    paste_mask = (augmented.weight != batch.weight) if is_mix else torch.zeros_like(batch.label).bool()
    assert torch.equal(augmented.label, torch.where(paste_mask, donor.label, batch.label))
    assert torch.equal(augmented.depth, torch.where(paste_mask[:, None], donor.depth, batch.depth))
    if is_mix:
        assert torch.equal(augmented.image, torch.where(paste_mask[:, None], donor.image, batch.image))


def test_box_masks_have_requested_area_and_reach_borders(device):
    area = torch.rand(300, device=device)
    aspect = torch.empty(300, device=device).uniform_(-2, 2).exp()
    masks = sample_box_mask((300, 60, 90), area, aspect)
    assert (masks.float().mean((1, 2)) - area).abs().max() < 0.02
    covered_mask = masks[area < 0.5].any(0)
    assert covered_mask[0].any()
    assert covered_mask[-1].any()
    assert torch.equal(masks, masks.any(2, keepdim=True) & masks.any(1, keepdim=True))
    assert not sample_box_mask((300, 9, 9), area * 0, aspect).any()
