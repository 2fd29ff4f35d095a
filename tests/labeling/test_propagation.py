"""The labels that `dalab.propagate` computes."""

import weakref

import av
import cv2
import numpy as np
import pytest

import dalab
from dalab import InputError
from dalab.datasets import RoadScenes, prepare_datasets
from dalab.io.class_loading import load_classes
from dalab.io.clips import DecodedFrame
from dalab.video.flow import compute_dis_flow
from dalab.video.tracks import Tracker
from tests.utils.clips import CLASSES, read_all_images, render_drive, write_frames, write_video
from tests.utils.datasets import save_image
from tests.utils.label_sets import FRAME_COUNT, read_frame_list_column, write_keyframe_clip

EMPTY_LABEL = np.zeros((96, 160), np.uint8)


@pytest.mark.slow
def test_propagation_beats_copying_and_thresholding_removes_errors(tmp_path):
    video, keyframes = write_keyframe_clip(tmp_path)
    expected = np.stack(render_drive(frame_count=FRAME_COUNT)[1])
    dalab.propagate(video, keyframes, CLASSES, tmp_path / "dense", dense=True)
    coverage = dalab.propagate(video, keyframes, CLASSES, tmp_path / "sparse")
    dense = read_all_images(tmp_path / "dense/labels")
    sparse = read_all_images(tmp_path / "sparse/labels")
    nearest_keyframes = expected[(np.arange(FRAME_COUNT) + 2) // 6 * 6]
    assert (dense != expected).mean() < 0.6 * (nearest_keyframes != expected).mean()
    assert dense.max() < len(CLASSES)
    assert np.array_equal(sparse[::6], expected[::6])
    valid_mask = sparse != 255
    assert coverage.kept == pytest.approx(valid_mask.mean())
    assert valid_mask.mean() > 0.8
    assert (sparse != expected)[valid_mask].mean() < 0.5 * (dense != expected).mean()
    assert read_frame_list_column(tmp_path / "sparse", "seconds") == pytest.approx(
        np.arange(FRAME_COUNT) / 25
    )
    with av.open(str(tmp_path / "sparse/overlay.mp4")) as overlay:
        assert len(list(overlay.decode(video=0))) == FRAME_COUNT


def test_joint_propagation_warps_image_and_label_together(tmp_path):
    images, labels = render_drive()
    road_index = CLASSES.index("road")
    marked_images = [image * np.uint8([1, 1, 0]) for image in images[:3]]
    marked_images[0][..., 2] = np.where(labels[0] == road_index, 200, 0)
    frames = write_frames(tmp_path / "frames", marked_images)
    keyframes = write_frames(tmp_path / "keys", labels[:1])
    dalab.propagate(frames, keyframes, CLASSES, tmp_path / "out", dense=True, joint=True)
    blue_mask = cv2.imread(str(tmp_path / "out/images/000002.jpg"))[..., 0] > 100
    assert (blue_mask == (read_all_images(tmp_path / "out/labels")[2] == road_index)).mean() > 0.98


def test_labels_do_not_cross_a_scene_cut(tmp_path):
    first_images, labels = render_drive(0, 4)
    frames = write_frames(tmp_path / "frames", first_images + render_drive(5, 4)[0])
    keyframes = write_frames(tmp_path / "keys", labels[:1])
    with pytest.warns(UserWarning, match="No keyframe reaches 4 frames"):
        dalab.propagate(frames, keyframes, CLASSES, tmp_path / "out", dense=True)
    propagated = read_all_images(tmp_path / "out/labels")
    assert (propagated[4:] == 255).all()
    assert (propagated[:4] != 255).all()
    assert len(RoadScenes(CLASSES, images=tmp_path / "out/images", labels=tmp_path / "out/labels")) == 4


def test_each_cityscapes_snippet_uses_its_own_keyframe(tmp_path):
    for snippet, label_id in enumerate([7, 26]):
        images, labels = render_drive(snippet, 3)
        prefix = f"ulm/ulm_00000{snippet}_0000"
        for index, image in enumerate(images):
            save_image(tmp_path / f"frames/{prefix}{18 + index}_leftImg8bit.png", image)
        save_image(tmp_path / f"gt/{prefix}19_gtFine_labelIds.png", np.full_like(labels[1], label_id))
        save_image(tmp_path / f"gt/{prefix}19_gtFine_color.png", images[1])
    dalab.propagate(tmp_path / "frames", tmp_path / "gt", "cityscapes", tmp_path / "out", dense=True)
    dataset = RoadScenes("cityscapes", images=tmp_path / "out/images", labels=tmp_path / "out/labels")
    prepare_datasets([dataset])
    assert [np.unique(dataset.load(index)["label"]).tolist() for index in range(6)] == [[0]] * 3 + [[13]] * 3


def test_label_set_keeps_its_class_ids(tmp_path):
    (tmp_path / "classes.txt").write_text("10 sky\n20 road\n")
    keyframes = write_frames(tmp_path / "keys", [EMPTY_LABEL + 20])
    frames = write_frames(tmp_path / "frames", render_drive()[0][:2])
    label_set = tmp_path / "out"
    dalab.propagate(frames, keyframes, tmp_path / "classes.txt", label_set, dense=True)
    assert (read_all_images(label_set / "labels") == 20).all()
    assert load_classes(label_set).names == ["sky", "road"]
    dataset = RoadScenes("camvid", images=label_set / "images", labels=label_set / "labels")
    assert (dataset.load(1)["label"] == 3).all()


@pytest.mark.parametrize(
    "name, label, message",
    [
        ("other/000001.png", EMPTY_LABEL, "000001.png .*is the label of no frame"),
        ("000007_v2.png", EMPTY_LABEL, "000007_v2.png .*is the label of no frame"),
        ("c/000013.png", EMPTY_LABEL, "000013.png is past the end of .* 0 to 12"),
        ("c/000001.png", EMPTY_LABEL[:50], "000001.png is 160x50"),
        ("c/000001.png", EMPTY_LABEL + 77, "000001.png holds values of no class: 77"),
        ("c/000004_v2.png", EMPTY_LABEL, "000004_v2.png .*is the label of no frame"),
        ("c/frame_6.png", EMPTY_LABEL, "labels of the same frame"),
    ],
)
def test_invalid_keyframe_label_raises_before_writing(name, label, message, tmp_path):
    video, keyframes = write_keyframe_clip(tmp_path)
    save_image(keyframes / name, label)
    with pytest.raises(InputError, match=message):
        dalab.propagate(video, keyframes, CLASSES, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_footage_keyframes_and_label_sets_may_be_in_one_directory(tmp_path):
    images, labels = render_drive(frame_count=3)
    write_video(tmp_path / "c.mp4", images)
    save_image(tmp_path / "c_0.png", labels[0])
    for name in ("first", "second"):
        assert dalab.propagate(tmp_path, tmp_path, CLASSES, tmp_path / name).frames == 3


@pytest.mark.parametrize("between_keyframes", [True, False])
def test_tracker_holds_only_the_keyframes_within_reach(between_keyframes, tmp_path):
    image = render_drive(size=(64, 48))[0][0]
    live_keyframes = weakref.WeakValueDictionary()

    def load_keyframe(frame, starts_scene):
        return live_keyframes.setdefault(frame.index, np.zeros(1)) if frame.index % 2 else None

    frames = (DecodedFrame(str(index), index, None, tmp_path / "c.mp4", image) for index in range(80))
    tracker = Tracker(compute_dis_flow, 10**4, 4, between_keyframes)
    assert 1 < max(len(live_keyframes) for _ in tracker.track_frames(frames, load_keyframe)) < 12
