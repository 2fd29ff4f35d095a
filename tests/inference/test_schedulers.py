"""Keyframe schedulers, and inference with a temporal neck."""

import numpy as np
import pytest
import torch

import dalab
from dalab import InputError
from dalab.inference.predictor import Predictor
from dalab.inference.schedulers import SCHEDULES
from dalab.io.classes import ClassSet
from dalab.models import build_segmentor
from tests.utils.clips import CLASSES, read_all_images, render_drive, write_frames
from tests.utils.configs import build_small_student, build_tiny_config
from tests.utils.keyframe_datasets import write_keyframe_dataset
from tests.utils.untrained_runs import copy_run_with_reordered_classes, write_untrained_run

pytestmark = pytest.mark.slow


def load_scheduled_model(run_directory, schedule, **options):
    update = run_directory if schedule == "accel" else None
    return dalab.load(run_directory, schedule=schedule, update=update, **options)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_scheduler_tracks_motion_and_resets_at_a_cut(schedule, trained_run_directory):
    wide_image = render_drive(size=(224, 96))[0][0]
    images = [wide_image[:, 4 * index : 4 * index + 160] for index in range(4)]  # a horizontal pan
    single_frame_model = dalab.load(trained_run_directory)
    model = load_scheduled_model(trained_run_directory, schedule, every=4)
    actual = [model.predict(image) for image in images]
    expected = [single_frame_model.predict(image) for image in images]
    assert np.array_equal(actual[0], expected[0])
    assert (actual[3] == expected[3]).mean() > (expected[0] == expected[3]).mean()
    model.predict(images[3])
    new_scene_image = render_drive(5, look="dusk")[0][0]
    new_size_image = images[0][:64]
    for image in (new_scene_image, new_size_image):
        assert np.array_equal(model.predict(image), single_frame_model.predict(image))
    model.reset()
    assert np.array_equal(model.predict(images[1][:64]), single_frame_model.predict(images[1][:64]))


@pytest.mark.parametrize(
    ("schedule", "options", "expected_call_counts"),
    [
        ("clockwork", dict(every=4), [8, 8, 4, 2]),
        ("clockwork", dict(every=2), [8, 8, 8, 4]),
        ("feature-flow", dict(every=3), [3, 3, 3, 3]),
        ("adaptive", dict(threshold=1.0), [8, 8, 8, 1]),
        ("adaptive", dict(threshold=0.0), [15, 15, 15, 8]),
        ("regions", dict(threshold=1.0), [1, 1, 1, 1]),
        ("regions", dict(threshold=0.0), [29, 29, 29, 29]),
    ],
)
def test_backbone_stages_run_at_the_scheduled_rates(
    schedule, options, expected_call_counts, trained_run_directory
):
    model = load_scheduled_model(trained_run_directory, schedule, **options)
    backbone = model.predictor.predictor.segmentor.backbone
    stages = [backbone.layer1, backbone.layer2, backbone.layer3, backbone.layer4]
    called_stages = []
    for stage in stages:
        stage.register_forward_pre_hook(lambda module, _: called_stages.append(module))
    for image in render_drive()[0][:8]:
        model.predict(image)
    assert [called_stages.count(stage) for stage in stages] == expected_call_counts


@pytest.mark.parametrize("schedule", ["clockwork", "adaptive"])
def test_early_exit_rejects_a_head_that_reads_only_the_last_stage(schedule):
    predictor = Predictor(build_segmentor(build_small_student("bisenetv2"), 2).eval())
    with pytest.raises(InputError, match="would not change between keyframes"):
        SCHEDULES[schedule](predictor).predict_logits(render_drive()[0][0])


def test_reusing_the_image_buffer_does_not_change_the_labels(trained_run_directory):
    images = render_drive()[0][:4]
    reference_model = load_scheduled_model(trained_run_directory, "score-flow")
    model = load_scheduled_model(trained_run_directory, "score-flow")
    buffer = images[0].copy()
    for image in images:
        buffer[:] = image
        assert np.array_equal(model.predict(buffer), reference_model.predict(image))


def test_update_model_classes_are_matched_by_name(trained_run_directory, tmp_path):
    class_indices = np.roll(range(len(CLASSES)), 1).tolist()  # not its own inverse
    update = copy_run_with_reordered_classes(trained_run_directory, tmp_path / "reordered", class_indices)
    reference_model = load_scheduled_model(trained_run_directory, "accel", every=2)
    model = dalab.load(trained_run_directory, schedule="accel", update=update, every=2)
    for image in render_drive()[0][:2]:
        assert (model.predict(image) == reference_model.predict(image)).mean() > 0.999

    other_run = write_untrained_run(
        tmp_path / "other", build_small_student("tiny"), ClassSet([*CLASSES[:-1], "dog"])
    )
    with pytest.raises(InputError, match=r"`update` must have the classes of .* has \[.*'dog'\]"):
        dalab.load(trained_run_directory, schedule="accel", update=other_run)


def test_predict_starts_each_clip_with_a_keyframe(trained_run_directory, tmp_path, run_cli):
    images = render_drive()[0]
    write_frames(tmp_path / "input/a", images[:2])
    write_frames(tmp_path / "input/b", images[2:4])
    dalab.predict(trained_run_directory, tmp_path / "input", tmp_path / "single_frame")
    arguments = ["predict", trained_run_directory, tmp_path / "input"]
    assert run_cli(*arguments, "--out", tmp_path / "scheduled", "--schedule", "score-flow")[0] == 0
    expected = read_all_images(tmp_path / "single_frame/labels")
    actual = read_all_images(tmp_path / "scheduled/labels")
    assert (actual == expected).all((1, 2)).tolist() == [True, False, True, False]
    for flags, message in (
        (["--every", 3], "--every is an option of a schedule, but --schedule is not set"),
        (["--schedule", "clockwork", "--threshold", 0.1], "not an option of the schedule 'clockwork'"),
        (["--schedule", "accel"], "needs a small model"),
    ):
        assert message in run_cli(*arguments, "--out", tmp_path / "rejected", *flags)[0]


def test_temporal_model_trains_on_clips_and_keeps_state_within_a_scene(synthetic_dataset, tmp_path):
    keyframe_options, context_options = write_keyframe_dataset(tmp_path)
    config = build_tiny_config(synthetic_dataset, 10, **{"streams.target": None})
    config.model.neck = dict(type="RecurrentNeck", in_channels=128, channels=8, frames=2)
    config.streams.source = dict(
        type="ClipStream", dataset=keyframe_options, frames=2, context=context_options, crop_size=(64, 64)
    )
    views = dict(noise=dict(type="ReplaceFrames"))
    config.learner = dict(objectives=dict(source=dict(type="Supervised", stream="source", views=views)))
    dalab.train(config, tmp_path / "run")

    temporal_predictor = dalab.load(tmp_path / "run").predictor
    images = render_drive()[0]
    single_frame_logits = temporal_predictor.predictor.predict_logits(images[3])
    clip_logits = [temporal_predictor.predict_logits(image) for image in images[:4]]
    assert not torch.equal(clip_logits[3], single_frame_logits)
    temporal_predictor.predict_logits(render_drive(5, look="dusk")[0][0])  # a scene cut
    assert torch.equal(temporal_predictor.predict_logits(images[3]), single_frame_logits)
    with pytest.raises(InputError, match="`schedule` does not apply"):
        dalab.load(tmp_path / "run", schedule="clockwork")
