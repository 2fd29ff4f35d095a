import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from dalab import InputError
from dalab.datasets import RoadScenes, prepare_datasets
from dalab.datasets.frame_reader import FrameReader
from tests.utils.datasets import (
    CAMVID_ID,
    IDDA_ID,
    MAPILLARY_1_ID,
    MAPILLARY_2_ID,
    TRAIN_ID,
    render_scene,
    save_image,
    write_public_datasets,
)

SHARED_DATA = Path(__file__).parents[3] / "shared/data"


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("DALAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("DALAB_DATA", str(tmp_path))
    return tmp_path / "cache/decoded-frames"


def build_prepared_dataset(*args, **options):
    dataset = RoadScenes(*args, **options)
    prepare_datasets([dataset])
    return dataset


def write_directories(root, count=4):
    for i in range(count):
        image, label = render_scene(i, TRAIN_ID)
        save_image(root / f"images/{i}.png", image)
        save_image(root / f"labels/{i}.png", label)
    return dict(images=root / "images", labels=root / "labels")


@pytest.mark.parametrize("name", ["gta5", "synthia", "cityscapes", "acdc"])
def test_public_datasets_load_as_training_ids(tmp_path, name):
    write_public_datasets(tmp_path)
    dataset = build_prepared_dataset("cityscapes", name)
    assert len(dataset) == 4
    for actual, expected in zip(dataset.load(0).values(), render_scene(0, TRAIN_ID), strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("name", "image", "label", "ids"),
    [
        ("acdc", "rgb_anon/val/a_rgb_anon.png", "gt/val/a_gt_labelTrainIds.png", TRAIN_ID),
        (
            "dark_zurich",
            "rgb_anon/val/night/G/a_rgb_anon.png",
            "gt/val/night/G/a_gt_labelTrainIds.png",
            TRAIN_ID,
        ),
        ("bdd100k", "images/10k/val/a.jpg", "labels/sem_seg/masks/val/a.png", TRAIN_ID),
        ("bdd100k", "seg/images/val/a.jpg", "seg/labels/val/a_train_id.png", TRAIN_ID),
        ("mapillary", "validation/images/-a.jpg", "validation/labels/-a.png", MAPILLARY_1_ID),
        ("mapillary", "validation/images/-a.jpg", "validation/v1.2/labels/-a.png", MAPILLARY_1_ID),
        ("mapillary", "validation/images/-a.jpg", "validation/v2.0/labels/-a.png", MAPILLARY_2_ID),
        ("camvid", "val/a.png", "valannot/a.png", CAMVID_ID),
        ("idda", "images/1_T02_CN_A.jpg", "labels/1_T02_CN_A.png", IDDA_ID),
    ],
)
def test_other_layouts_load_as_training_ids(tmp_path, name, image, label, ids):
    for path, pixels in zip((image, label), render_scene(5, ids), strict=True):
        save_image(tmp_path / name / path, pixels)
    dataset = build_prepared_dataset("cityscapes", name, "all" if name == "idda" else "val")
    np.testing.assert_array_equal(dataset.load(0)["label"], render_scene(5, TRAIN_ID)[1])


def test_known_defective_frames_are_skipped(tmp_path):
    write_public_datasets(tmp_path)
    image, label = render_scene(0, TRAIN_ID)
    save_image(tmp_path / "gta5/images/20801.png", image[:-3])
    save_image(tmp_path / "gta5/labels/20801.png", label)
    assert len(build_prepared_dataset("cityscapes", "gta5")) == 4
    (tmp_path / "list.txt").write_text("00002.png\n20801.png")
    assert len(build_prepared_dataset("cityscapes", "gta5", subset=tmp_path / "list.txt")) == 1
    for name, pixels in (("a", image), ("rotated", np.rot90(image))):
        save_image(tmp_path / f"bdd100k/images/10k/train/{name}.jpg", pixels)
        save_image(tmp_path / f"bdd100k/labels/sem_seg/masks/train/{name}.png", label)
    with pytest.warns(UserWarning, match="Skipped 1 image"):
        assert [frame.name for frame in build_prepared_dataset("cityscapes", "bdd100k").frames] == ["a"]


def test_gta5_label_of_another_size_is_resized_and_counted(tmp_path):
    write_public_datasets(tmp_path)
    label = Image.open(tmp_path / "gta5/labels/00001.png")
    label.resize((256, 128), Image.NEAREST).save(tmp_path / "gta5/labels/00001.png")
    with pytest.warns(UserWarning, match="resized 1 label"):
        dataset = build_prepared_dataset("cityscapes", "gta5")
    np.testing.assert_array_equal(dataset.load(0)["label"], render_scene(0, TRAIN_ID)[1])


def test_dataset_is_complete_without_preparation(tmp_path):
    dataset = RoadScenes("cityscapes", **write_directories(tmp_path))
    assert dataset.class_pixels.sum(1).tolist() == [64 * 128] * 4


def test_gta5_splits_and_acdc_conditions(tmp_path):
    write_public_datasets(tmp_path)
    savemat(tmp_path / "gta5/split.mat", {"trainIds": [[1], [2]], "valIds": [[4]], "testIds": [[3]]})
    assert [frame.name for frame in RoadScenes("cityscapes", "gta5", "val").frames] == ["00004"]
    assert len(RoadScenes("cityscapes", "acdc", "val", match="night/*")) == 2


def test_camvid_colour_layout_has_the_segnet_splits_and_classes(tmp_path):
    # lane marking, wall, child, a stray colour
    colours = np.array([[[128, 0, 192], [64, 192, 0], [192, 128, 64], [1, 2, 3]]], np.uint8)
    splits = {
        "0001TP_008520": "train",
        "0001TP_008550": "test",
        "0016E5_07959": "val",
        "0016E5_08190": "train",
    }
    for name in splits:
        save_image(tmp_path / f"camvid/701_StillsRaw_full/{name}.png", colours)
        save_image(tmp_path / f"camvid/LabeledApproved_full/{name}_L.png", colours)
    assert {
        f.name: split for split in set(splits.values()) for f in RoadScenes("camvid", "camvid", split).frames
    } == splits
    assert build_prepared_dataset("camvid", "camvid").load(0)["label"].tolist() == [[3, 1, 255, 255]]


@pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="needs the real CamVid frames")
def test_real_camvid_layouts_agree():
    colour = RoadScenes("camvid", "camvid", "val", SHARED_DATA / "camvid-colour", scale=(480, 360))
    segnet = RoadScenes("camvid", "camvid", "val", SHARED_DATA / "camvid")
    assert (colour.load(0)["label"] == segnet.load(0)["label"]).mean() > 0.97


def test_pairing_ignores_letter_case_and_applies_exif_orientation(tmp_path):
    image, label = render_scene(0, TRAIN_ID)
    exif = Image.Exif()
    exif[0x0112] = 6
    (tmp_path / "images/day").mkdir(parents=True)
    Image.fromarray(np.rot90(image)).save(tmp_path / "images/day/IMG_1.JPEG", exif=exif, quality=100)
    (tmp_path / "images/._IMG_1.JPEG").write_text("a Finder file")
    save_image(tmp_path / "labels/day/img_1.png", label)
    dataset = build_prepared_dataset("cityscapes", images=tmp_path / "images", labels=tmp_path / "labels")
    assert len(dataset) == 1 and np.abs(dataset.load(0)["image"] - image.astype(int)).mean() < 8


def test_subsets_are_seeded_and_nested(tmp_path):
    paths = write_directories(tmp_path, 16)

    def select_names(**options):
        return {frame.name for frame in RoadScenes("cityscapes", **paths, **options).frames}

    assert len(select_names(subset=0.25)) == 4 and select_names(subset=2) < select_names(
        subset=0.25
    ) < select_names(subset=0.5)
    assert select_names(subset=0.5) != select_names(subset=0.5, subset_seed=1)
    assert select_names(subset=0.25, rest=True) == select_names() - select_names(subset=0.25)
    assert select_names(subset=dict(start=1, step=8)) == {"1", "3"}
    (tmp_path / "few.txt").write_text("3.png\n12.png\n")
    assert select_names(subset=str(tmp_path / "few.txt")) == {"3", "12"}


def test_unlabelled_dataset_opens_no_label(tmp_path):
    write_public_datasets(tmp_path)
    for path in (tmp_path / "cityscapes/gtFine").rglob("*.png"):
        path.write_text("not a picture")
    assert len(build_prepared_dataset("cityscapes", "cityscapes", labelled=False).load(0)) == 1


def test_all_errors_are_reported_at_once(tmp_path):
    paths = write_directories(tmp_path)
    save_image(tmp_path / "labels/0.png", np.zeros((5, 7), np.uint8))
    save_image(tmp_path / "labels/1.png", np.full((64, 128), 77, np.uint8))
    (tmp_path / "images/2.png").write_text("not a picture")
    with pytest.raises(
        InputError, match=r"0\.png is 128x64, but .*0\.png is 7x5.*\n.*1\.png holds.*77.*\n.*2\.png"
    ):
        build_prepared_dataset("cityscapes", **paths)
    (tmp_path / "labels/3.png").unlink()
    with pytest.raises(InputError, match=r"3\.png has no label"):
        RoadScenes("cityscapes", **paths)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(name="synthia"), "no directory.*synthia.*DALAB_DATA"),
        (dict(name="cityscape"), "Did you mean 'cityscapes'"),
        (dict(name="camvid", split="validation"), "Unknown split"),
        (dict(name="camvid", split="test"), "needs.*testannot"),
        (dict(name="camvid", split="val"), "is empty"),
    ],
)
def test_missing_data_is_named(tmp_path, options, message):
    for directory in ("val", "valannot"):
        (tmp_path / "camvid" / directory).mkdir(parents=True)
    with pytest.raises(InputError, match=message):
        RoadScenes("camvid", **options)


def test_masks_of_0_and_255_are_not_taken_as_ignore(tmp_path):
    paths = write_directories(tmp_path, 1)
    save_image(tmp_path / "labels/0.png", (render_scene(0, TRAIN_ID)[1] == 0).astype(np.uint8) * 255)
    with pytest.raises(InputError, match="binary"):
        build_prepared_dataset(["background", "road"], **paths)


def test_statistics_count_the_files_pixels(tmp_path):
    dataset = build_prepared_dataset(
        "cityscapes", **write_directories(tmp_path), scale=(64, 32), cut_bottom=0.25
    )
    assert [array.shape for array in dataset.load(2).values()] == [(24, 64, 3), (24, 64)]
    assert (
        dataset.class_pixels[2].tolist()
        == np.bincount(render_scene(2, TRAIN_ID)[1][:48].ravel(), minlength=19).tolist()
    )


def test_cache_avoids_decoding_and_detects_changed_files(tmp_path, monkeypatch):
    paths = write_directories(tmp_path)
    build_prepared_dataset("cityscapes", **paths)
    with monkeypatch.context() as patch:
        patch.delattr(FrameReader, "decode")
        np.testing.assert_array_equal(
            build_prepared_dataset("cityscapes", **paths).load(1)["label"], render_scene(1, TRAIN_ID)[1]
        )
    original_status = (tmp_path / "labels/1.png").stat()
    save_image(tmp_path / "labels/1.png", np.full((64, 128), 4, np.uint8))
    os.utime(tmp_path / "labels/1.png", ns=(original_status.st_atime_ns, original_status.st_mtime_ns))
    changed = build_prepared_dataset("cityscapes", **paths)
    assert (changed.load(1)["label"] == 4).all() and changed.class_pixels[1, 4] == 64 * 128
    assert (
        build_prepared_dataset("camvid", **paths, label_format="cityscapes-train-ids").load(1)["label"] == 7
    ).all()


def test_cache_respects_its_size_limit(tmp_path, cache_directory, monkeypatch):
    monkeypatch.setattr("dalab.io.cache.RESERVED_DISK_BYTES", 0)
    paths = write_directories(tmp_path, 6)
    for limit, options, entries in (
        (10**5, {}, 6),
        (10**5, dict(cut_bottom=0.5), 12),
        (0, dict(cut_bottom=0.5), 0),
    ):
        monkeypatch.setenv("DALAB_CACHE_GB", str(limit / 1e9))
        dataset = build_prepared_dataset("cityscapes", **paths, **options)
        sizes = [path.stat().st_size for path in cache_directory.iterdir()]
        assert sum(sizes) <= limit and len(sizes) == entries
        for i in range(6):
            np.testing.assert_array_equal(dataset.load(i)["image"][:32], render_scene(i, TRAIN_ID)[0][:32])


def test_cache_deletes_only_its_own_files(tmp_path, cache_directory, monkeypatch):
    monkeypatch.setenv("DALAB_CACHE_GB", "0")
    user_file = save_image(cache_directory / "mine.png", render_scene(0, TRAIN_ID)[0])
    build_prepared_dataset("cityscapes", **write_directories(tmp_path))
    assert list(cache_directory.iterdir()) == [user_file]


def test_truncated_cache_entries_are_decoded_again(tmp_path, cache_directory):
    dataset = build_prepared_dataset("cityscapes", **write_directories(tmp_path))
    for length, path in enumerate(cache_directory.iterdir()):
        path.write_bytes(path.read_bytes()[: 50 * length])
    for i in range(4):
        np.testing.assert_array_equal(dataset.load(i)["label"], render_scene(i, TRAIN_ID)[1])
