"""`dalab depth`."""

import sys

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import dalab
import dalab_cli
from dalab import InputError
from dalab.datasets import RoadScenes, prepare_datasets, scenes
from dalab.depth_estimation import networks, writer
from dalab.io.depth import read_depth
from dalab.io.output_directory import list_output_entries
from dalab.runs.config import load_config
from tests.utils.clips import CLASSES, write_video
from tests.utils.configs import build_tiny_config
from tests.utils.datasets import save_image
from tests.utils.label_sets import read_output_files, remove_records
from tests.utils.learners import build_depth_gated_student, build_learner


@pytest.fixture
def stereo_pair(tmp_path):
    """The left and right image of a textured wall at a disparity of 4 pixels, and a square at 12."""
    noise = np.random.default_rng(0).integers(256, size=(192, 200, 3), dtype=np.uint8)
    texture = cv2.GaussianBlur(noise, (3, 3), 0)
    left_image = texture[:96, :160].copy()
    right_image = texture[:96, 4:164].copy()
    left_image[30:70, 70:110] = texture[100:140, :40]
    right_image[30:70, 58:98] = texture[100:140, :40]
    left_path = save_image(tmp_path / "left/a/x_leftImg8bit.png", left_image)
    return left_path, save_image(tmp_path / "right/a/x_rightImg8bit.png", right_image)


def test_stereo_writes_metric_depth_that_a_dataset_reads(stereo_pair, tmp_path, monkeypatch):
    arguments = [tmp_path / "left", "--right", tmp_path / "right", "--focal-baseline", 80, "--out", tmp_path]
    monkeypatch.setattr(sys, "argv", ["dalab", *map(str, arguments)])
    with pytest.raises(SystemExit, match="0"):
        dalab_cli.main("depth")
    dataset = RoadScenes(CLASSES, images=tmp_path / "left", labelled=False, depth=tmp_path / "depth")
    prepare_datasets([dataset])
    inverse_depth = dataset.load(0)["depth"]
    assert 1 / np.median(inverse_depth[35:65, 75:105]) == pytest.approx(80 / 12, rel=0.03)
    assert 1 / np.median(inverse_depth[:20, 6:16]) == pytest.approx(80 / 4, rel=0.03)
    assert list_output_entries(tmp_path) == {"depth", "depth.jpg"}
    with pytest.raises(SystemExit, match="--overwrite"):
        dalab_cli.main("depth")


def test_two_videos_form_a_stereo_pair(stereo_pair, tmp_path):
    left_video = write_video(tmp_path / "0.mp4", [cv2.imread(str(stereo_pair[0]))] * 3)
    right_video = write_video(tmp_path / "1.mp4", [cv2.imread(str(stereo_pair[1]))] * 2)
    with pytest.raises(InputError, match="'0/000002' has no right image"):
        dalab.depth(left_video, tmp_path / "out", right=right_video)
    inverse_depth = read_depth(tmp_path / "out/depth/0/000001.png")
    disparity_ratio = np.nanmedian(inverse_depth[35:65, 75:105]) / np.nanmedian(inverse_depth[:20])
    assert disparity_ratio == pytest.approx(3, rel=0.05)


@pytest.mark.slow
def test_invalid_pairs_and_options_raise_before_writing(stereo_pair, tmp_path):
    left_path, right_path = stereo_pair
    copied_path = save_image(tmp_path / "same.png", cv2.imread(str(left_path))[..., ::-1].copy())
    for options, message in (
        (dict(source=right_path, right=left_path), "seems to be the right image"),
        (dict(source=left_path, right=copied_path), "same (picture|image)"),
        (dict(source=tmp_path / "left", right=tmp_path / "right/a"), "'a/x' has no right image"),
        (dict(source=left_path, right=right_path, focal_baseline=0.2), "times the baseline"),
        (dict(source=left_path, learn=True), "needs a video"),
        (dict(source=left_path, right=right_path, learn=True), "only one of"),
        (dict(source=left_path, model=tmp_path), "Cannot load the depth model"),
    ):
        with pytest.raises(InputError, match=message):
            dalab.depth(out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["depth.jpg", "depth/x_leftImg8bit.png"])
def test_user_files_are_not_replaced(name, stereo_pair, tmp_path):
    save_image(tmp_path / "out" / name, np.zeros((4, 4), np.uint8))
    expected = read_output_files(tmp_path / "out")
    with pytest.raises(InputError, match=f"{name} was not written"):
        dalab.depth(stereo_pair[0], tmp_path / "out", right=stereo_pair[1], overwrite=True)
    assert read_output_files(tmp_path / "out") == expected


def test_overwrite_backs_up_only_maps_without_a_record(stereo_pair, tmp_path):
    out = tmp_path / "out"
    for focal_baseline in (60, 80):
        dalab.depth(stereo_pair[0], out, right=stereo_pair[1], focal_baseline=focal_baseline, overwrite=True)
    assert not (out / ".dalab/backup-1").exists()
    remove_records(out)
    expected = read_output_files(out)
    dalab.depth(stereo_pair[0], out, right=stereo_pair[1], overwrite=True)
    assert read_output_files(out / ".dalab/backup-1") == expected
    assert read_output_files(out) != expected


@pytest.mark.slow
@pytest.mark.parametrize("depth_type", ["relative", "metric"])
def test_local_monocular_model_matches_the_transformers_pipeline(
    depth_type, stereo_pair, tmp_path, monkeypatch
):
    import transformers

    monkeypatch.setattr(networks, "resolve_precision", lambda *arguments: torch.float32)
    encoder_config = transformers.Dinov2Config(
        hidden_size=16,
        num_hidden_layers=4,
        num_attention_heads=2,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    config = transformers.DepthAnythingConfig(
        backbone_config=encoder_config,
        depth_estimation_type=depth_type,
        max_depth=80 if depth_type == "metric" else 1,
        reassemble_hidden_size=16,
        neck_hidden_sizes=[8] * 4,
        fusion_hidden_size=8,
        initializer_range=0.15,
    )
    model = transformers.DepthAnythingForDepthEstimation(config).eval()
    model.head.conv3.bias.data.fill_(1)
    processor = transformers.DPTImageProcessor(
        size=dict(height=56, width=56), keep_aspect_ratio=True, ensure_multiple_of=14
    )
    model.save_pretrained(tmp_path / "model")
    processor.save_pretrained(tmp_path / "model")
    (path,) = dalab.depth(stereo_pair[0], tmp_path / "out", model=tmp_path / "model")
    pipeline = transformers.pipeline("depth-estimation", model, image_processor=processor, device="cpu")
    prediction = pipeline(str(stereo_pair[0]))["predicted_depth"].numpy().clip(0)
    expected = 1 / prediction if depth_type == "metric" else prediction / np.percentile(prediction, 98) / 4
    assert expected.std() > 1e-4
    assert read_depth(path) == pytest.approx(expected, abs=1e-3)


def test_depth_from_labels_correlates_with_true_depth(synthetic_dataset, tmp_path):
    directory = synthetic_dataset / "val"
    paths = dalab.depth(directory / "images", tmp_path, labels=directory / "labels", classes=CLASSES)
    expected = 1 / np.load(directory / f"depth/{paths[0].stem}.npy")
    assert len(paths) == 5
    assert np.corrcoef(read_depth(paths[0]).ravel(), expected.ravel())[0, 1] > 0.85


@pytest.mark.slow
def test_network_learns_depth_from_video_and_initialises_a_student(
    synthetic_dataset, trained_run_directory, tmp_path, monkeypatch
):
    footage = tmp_path / "footage"
    out = tmp_path / "out"
    run_directory = out / "network"
    footage.mkdir()
    for seed in range(6):
        scenes.write_scenes(tmp_path / f"drives/{seed}", "simulated", [seed], (128, 64), 5)
        (tmp_path / f"drives/{seed}/images").rename(footage / str(seed))

    def train_tiny_model(config_path, work_dir, options, **flags):
        config = load_config(config_path, {**options, "optim_wrapper.optimizer.lr": 1e-3, "num_workers": 0})
        config.model = build_tiny_config(synthetic_dataset).model
        return dalab.train(config, work_dir, **flags)

    monkeypatch.setattr(sys.modules["dalab.apis.depth"], "train", train_tiny_model)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # interrupted after training
        patch.setattr(writer, "colourise_depth", lambda inverse_depth: 1 / 0)
        dalab.depth(footage, out, learn=True, steps=150)
    checkpoint_time = (run_directory / "checkpoint.safetensors").stat().st_mtime_ns
    paths = dalab.depth(footage, out, learn=True, steps=150)
    assert (run_directory / "checkpoint.safetensors").stat().st_mtime_ns == checkpoint_time
    assert len(paths) == 30
    true_paths = [tmp_path / f"drives/{path.parent.name}/depth/{path.stem}.npy" for path in paths]
    expected = 1 / np.stack([np.load(path) for path in true_paths])
    actual = np.stack([read_depth(path) for path in paths])
    finite_mask = expected > 0
    upper_mask = finite_mask & (np.arange(64)[:, None] < 30)  # where the flat-ground prior has no effect
    for mask in (finite_mask, upper_mask):
        assert np.corrcoef(actual[mask], expected[mask])[0, 1] > 0.5

    options = {"learner.depth_pretrained": str(run_directory)}
    learner, _ = build_learner("corda", build_depth_gated_student(), options=options)
    network_weights = load_file(run_directory / "model.safetensors")
    teacher_weights = learner.teacher.segmentor.state_dict()
    for teacher_key, network_key in (
        ("backbone.layer2.0.conv1.weight", "backbone.layer2.0.conv1.weight"),
        ("decode_head.trunks.0.fusion_conv.conv.weight", "decode_head.fusion_conv.conv.weight"),
    ):
        assert torch.equal(teacher_weights[teacher_key], network_weights[network_key])
    with pytest.raises(InputError, match="holds a network"):
        dalab.depth(footage / "0", out, learn=True)
    with pytest.raises(InputError, match="predicts classes"):
        dalab.depth(footage, tmp_path / "other", model=trained_run_directory)

    assert len(dalab.depth(footage, out, learn=True, steps=2, overwrite=True)) == 30
    assert not np.array_equal(read_depth(paths[0]), actual[0])


def test_unverified_preview_is_kept_without_overwrite(stereo_pair, tmp_path):
    out = tmp_path / "out"
    dalab.depth(stereo_pair[0], out, right=stereo_pair[1])
    remove_records(out)
    next(out.glob("depth/**/*.png")).rename(out / "depth/earlier.png")
    (out / "depth.jpg").write_text("user content")
    dalab.depth(stereo_pair[0], out, right=stereo_pair[1])
    assert (out / "depth.jpg").read_text() == "user content"


def test_estimates_are_not_mixed_with_user_maps(stereo_pair, tmp_path):
    save_image(tmp_path / "out/depth/measured.png", np.ones((4, 4), np.uint16))
    with pytest.raises(InputError, match=r"measured\.png was not written"):
        dalab.depth(stereo_pair[0], tmp_path / "out", right=stereo_pair[1], overwrite=True)
