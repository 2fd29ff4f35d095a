import numpy as np
import pytest
import torch
from mmseg.registry import DATASETS
from torch.testing import assert_close

from dalab import InputError
from dalab.datasets import scenes
from dalab.datasets.label_depth import LabelDepth
from dalab.io.classes import CITYSCAPES
from dalab.learning import Batch, DepthMix, Join, Step
from tests.utils.clips import CLASSES
from tests.utils.learners import build_learner, build_loader_data, build_step
from tests.utils.learning_parts import (
    build_confident_learner,
    build_depth_batches,
    standardise_streams,
    upsample_to_crop,
)


def apply_depth_mix(batches, stream, **options):
    view = DepthMix("source", **options)
    view.attach(None, CITYSCAPES.names)
    batch = batches[stream]
    view.to(batch.image.device)
    return view(batch, Step(None, batches, set(), None, None))


@pytest.mark.slow
def test_mixing_within_batch_of_one_is_rejected():
    learner, wrapper = build_learner("classmix")
    with pytest.raises(InputError, match=r"streams\.target\.batch_size"):
        learner.train_step(build_loader_data([0]), wrapper)


@pytest.mark.slow
def test_cutmix_loss_is_squared_error_to_mixed_probabilities(monkeypatch):
    learner, wrapper = build_confident_learner(
        "cutmix", options={"learner.labeler.weighting.threshold": 0.15}
    )
    box_mask = torch.zeros(2, 64, 64, dtype=torch.bool)
    box_mask[:, 16:48] = True
    monkeypatch.setattr(
        learner.objectives["mix"].views["mix"].box_sampler, "sample_mask", lambda batch: box_mask
    )
    data = build_loader_data()
    target = standardise_streams(data)[1]
    logits = learner.teacher.segmentor(target)
    confident_ratio = (upsample_to_crop(logits).softmax(1).amax(1) >= 0.15).float().mean()
    expected_probabilities = torch.where(box_mask[:, None, ::4, ::4], logits.flip(0), logits).softmax(1)
    student_probabilities = learner.student(torch.where(box_mask[:, None], target.flip(0), target)).softmax(1)
    assert 0 < confident_ratio < 1
    assert_close(
        learner.compute_gradients(data, wrapper)["mix.loss_mse"],
        confident_ratio * ((student_probabilities - expected_probabilities) ** 2).sum(1).mean(),
        rtol=2e-3,
        atol=0,
    )


def test_join_appends_class_mixed_stream():
    learner, _ = build_confident_learner("dacs")
    step = build_step(learner, build_loader_data())
    source = step.batches["source"]
    target = step.get_labelled_batch("target")
    source = source.with_image(source.image / 2)
    joined_batch = Join("target", class_mix=True)(source, step)
    paste_mask = joined_batch.weight[2:] == 1
    assert 0 < paste_mask.float().mean() < 1
    assert torch.equal(joined_batch.image[:2], source.image)
    assert torch.equal(
        joined_batch.image[2:], torch.where(paste_mask[:, None], source.image.flip(0), target.image)
    )
    assert torch.equal(joined_batch.label[2:], torch.where(paste_mask, source.label.flip(0), target.label))
    assert torch.equal(Join("target")(source, step).label, torch.cat([source.label, target.label]))


def test_depthmix_pastes_nearer_pixels_in_every_field(device):
    batches = build_depth_batches(device)
    batch = batches["source"]
    donor = batches["source"].map_fields(lambda field: field.roll(-1, 0))
    mixed = apply_depth_mix(batches, "source", margin=0)
    nearer_mask = donor.depth[:, 0] >= batch.depth[:, 0]
    assert 0.2 < nearer_mask.float().mean() < 0.9
    assert_close(mixed.depth[:, 0], torch.maximum(batch.depth, donor.depth)[:, 0])
    assert torch.equal(mixed.label, donor.label.where(nearer_mask, batch.label))
    assert torch.equal(mixed.image, donor.image.where(nearer_mask[:, None], batch.image))


def test_depthmix_margin_breaks_ties_and_padding_is_never_pasted(device):
    label = torch.zeros(64, 4, 4, dtype=torch.uint8, device=device)
    batch = Batch(
        torch.zeros(64, 3, 4, 4, device=device),
        label,
        label + 1.0,
        depth=torch.zeros(64, 2, 4, 4, device=device),
    )
    donor = Batch(
        batch.image,
        (label + 1).index_fill(1, torch.tensor([3], device=device), 255),
        batch.weight,
        depth=batch.depth,
    )
    batches = dict(source=donor, target=batch)
    assert apply_depth_mix(batches, "target").label[:, :, 0].tolist() == [[1, 1, 1, 0]] * 64
    assert 0.25 < apply_depth_mix(batches, "target", flip_margin=True).label[:, 0].float().mean() < 0.75


def test_match_geometry_selects_most_similar_other_image(device):
    source = build_depth_batches(device, seeds=range(5))["source"]
    target = source.map_fields(lambda field: field[[3, 1]])
    view = DepthMix("source", match_geometry=True)
    view.attach(None, CITYSCAPES.names)
    assert view.select_donors(source, target, is_same_batch=False).tolist() == [3, 1]
    assert (view.select_donors(source, source, is_same_batch=True).cpu() != torch.arange(5)).all()


@pytest.mark.slow
def test_label_depth_preserves_true_depth_order():
    generator = np.random.default_rng(0)
    accuracies = []
    for seed in range(8):
        scene = scenes.render(seed, "simulated")
        inverse_depth = (
            LabelDepth(CLASSES).infer_relative_depth(torch.tensor(scene.label)[None]).numpy().ravel()
        )
        first_indices, second_indices = generator.choice(np.flatnonzero(np.isfinite(scene.depth)), (2, 2000))
        true_depth = scene.depth.ravel()
        first_depth = true_depth[first_indices]
        second_depth = true_depth[second_indices]
        distinct_mask = np.maximum(first_depth / second_depth, second_depth / first_depth) > 1.1
        predicted_nearer_mask = inverse_depth[first_indices] > inverse_depth[second_indices]
        correct_mask = predicted_nearer_mask == (first_depth < second_depth)
        accuracies.append(correct_mask[distinct_mask].mean())
        assert not inverse_depth[np.isinf(true_depth)].any()
    assert np.mean(accuracies) > 0.85
    with pytest.raises(InputError, match="needs `ground`"):
        LabelDepth(["track", "cone"])
    label_depth = LabelDepth(["track", "cone"], ground=["Track"])
    label = torch.tensor([[[1], [1], [0], [0]]])
    assert label_depth(label).ravel().tolist() == [3 / 16, 3 / 16, 3 / 16, 1 / 4]


@pytest.mark.slow
@pytest.mark.parametrize("from_labels", [False, True])
def test_depthmix_transform_works_in_mmseg_dataset(from_labels, synthetic_dataset):
    directories = {kind: synthetic_dataset / "source" / kind for kind in ("images", "labels", "depth")}
    dataset_config = dict(type="RoadScenes", classes=CLASSES, **directories, depth_format="metres")
    transform = dict(type="DepthMix", probability=1, margin=0, classes=CLASSES if from_labels else None)
    dataset = DATASETS.build(dict(type="MultiImageMixDataset", dataset=dataset_config, pipeline=[transform]))
    original = DATASETS.build(dataset_config)[0]
    mixed = dataset[0]
    changed_mask = (original["img"] != mixed["img"]).any(2)
    assert 0.05 < changed_mask.mean() < 0.95
    assert (mixed["gt_depth_map"] >= original["gt_depth_map"] - 0.03).mean() > (0.9 if from_labels else 0.999)
    assert (mixed["gt_seg_map"] == original["gt_seg_map"])[~changed_mask].mean() > 0.99
