"""Labels as tools export them, and `dalab check`."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

import dalab
from dalab import InputError
from dalab.datasets import RoadScenes, prepare_datasets, scenes
from dalab.io.class_loading import load_classes
from tests.utils.datasets import save_image
from tests.utils.label_directories import load_labels, write_images, write_masks

CLASS_NAMES = ["road", "car", "lane 2"]
COLOURS = np.array(
    [(0, 0, 0), (10, 200, 30), (250, 0, 9), (7, 7, 200)], np.uint8
)  # background, car, road, lane


def build_noise_image(seed, shape=(24, 32)):
    return np.random.default_rng(seed).integers(0, 256, (*shape, 3), np.uint8)


@pytest.fixture
def images(tmp_path):
    for seed, name in enumerate(("a", "day/b")):
        save_image(tmp_path / f"images/{name}.png", build_noise_image(seed))
    return tmp_path / "images"


def load_export(images, labels, classes=CLASS_NAMES):
    return load_labels(images, labels, classes)


@pytest.mark.parametrize("mode", ["RGB", "P", "L"])
@pytest.mark.parametrize("relative_path", ["task", "task/SegmentationClass", "task.zip"])
def test_cvat_mask_export_maps_classes_by_name(images, tmp_path, mode, relative_path):
    ids = np.random.default_rng(0).integers(0, 4, (24, 32), np.uint8)
    for name in ("a", "upload/day/b"):
        save_image(
            tmp_path / f"task/SegmentationClass/{name}.png",
            COLOURS[ids] if mode == "RGB" else ids,
            COLOURS if mode == "P" else None,
        )
        save_image(tmp_path / f"task/SegmentationObject/{name}.png", build_noise_image(5))
    rows = [
        f"{name}:{r},{g},{b}::"
        for name, (r, g, b) in zip(["background", "Car", "road", "lane 2"], COLOURS, strict=True)
    ]
    (tmp_path / "task/labelmap.txt").write_text("\r\n".join(["# label:color_rgb:parts:actions", *rows, ""]))
    shutil.make_archive(tmp_path / "task", "zip", tmp_path / "task")
    assert all(
        np.array_equal(label, np.array([255, 1, 0, 2])[ids])
        for label in load_export(images, tmp_path / relative_path)
    )
    assert np.array_equal(
        load_export(images, tmp_path / relative_path, load_classes(tmp_path / relative_path))[0], ids
    )


def write_coco_file(tmp_path, *shapes, name="a.png"):
    content = dict(
        images=[
            dict(id=7, file_name=name, height=24, width=32),
            dict(id=8, file_name="C:\\data\\day\\b.png", height=24, width=32),
        ],
        categories=[dict(id=90, name="car"), dict(id=3, name="road")],
        annotations=[
            dict(image_id=7, category_id=category, segmentation=shape) for category, shape in shapes
        ],
    )
    (tmp_path / "coco.json").write_text(json.dumps(content))
    return tmp_path / "coco.json"


@pytest.mark.parametrize("encoding", ["polygon", "runs", "packed"])
def test_coco_draws_smaller_shapes_over_larger_ones(images, tmp_path, encoding):
    car = np.zeros((24, 32), np.uint8)
    car[14:18, 4:10] = 1
    shape = {
        "polygon": [[4, 14, 10, 14, 10, 18, 4, 18]],
        "runs": dict(size=[24, 32], counts=[4 * 24 + 14, *[4, 20] * 5, 4, 6 + 22 * 24]),
        "packed": dict(size=[24, 32], counts=coco_mask.encode(np.asfortranarray(car))["counts"].decode()),
    }[encoding]
    file = write_coco_file(tmp_path, (90, shape), (3, [[0, 12, 32, 12, 32, 24, 0, 24]]), name="../../a.png")
    expected = np.where(car, 1, np.where(np.arange(24)[:, None] >= 12, 0, 255))
    (label,) = load_export(images, file)
    assert np.array_equal(label, expected)
    assert np.array_equal(load_export(images, file, ["road", "car", "background"])[0], expected.clip(max=2))
    with pytest.warns(UserWarning, match="so ignored: car"):
        load_export(images, file, ["road", "cars"])


@pytest.mark.parametrize(
    "shape",
    [
        [],
        [[0, 0, 1e12, 0, 5, 5]],
        dict(size=[32, 24], counts=[768]),
        dict(size=[24, 32], counts=[5, 9999]),
        "round",
    ],
)
def test_coco_file_without_a_usable_shape_is_named(images, tmp_path, shape):
    with pytest.raises(InputError, match=r"coco\.json"):
        load_export(images, write_coco_file(tmp_path, (3, shape)))


def test_check_lists_every_error_with_its_file(tmp_path, run_cli):
    label = np.eye(24, 32, dtype=np.uint8)
    names = [
        "valid",
        "truncated",
        "unlabelled",
        "small",
        "rotated",
        "unknown_id",
        *(f"many{i}" for i in range(12)),
    ]
    for seed, name in enumerate(names):
        save_image(tmp_path / f"i/{name}.png", build_noise_image(seed))
    for name, pixels in dict(
        valid=label,
        truncated=label + 40,
        small=label[:9],
        rotated=label.T.copy(),
        unknown_id=label * 77,
        unpaired=label,
    ).items():
        save_image(tmp_path / f"l/{name}.png", pixels)
    (tmp_path / "i/truncated.png").write_bytes((tmp_path / "i/truncated.png").read_bytes()[:200])
    smooth = Image.fromarray(build_noise_image(99, (3, 4))).resize((320, 240), Image.BICUBIC)
    smooth.save(tmp_path / "i/valid.png")
    save_image(tmp_path / "l/valid.png", np.eye(240, 320, dtype=np.uint8))
    for name, image in (
        ("copy.jpg", np.asarray(smooth.resize((160, 120)))),
        ("other.png", build_noise_image(50, (120, 160))),
    ):
        save_image(tmp_path / "vi" / name, image)
        save_image((tmp_path / "vl" / name).with_suffix(".png"), np.eye(120, 160, dtype=np.uint8))

    status, output = run_cli(
        "check",
        tmp_path / "i",
        tmp_path / "l",
        "--classes",
        "camvid",
        "--validation",
        tmp_path / "vi",
        tmp_path / "vl",
    )
    lines = output.splitlines()
    for file, words in (
        ("i/truncated.png", "Replace or remove"),
        ("l/truncated.png", "40, 41"),
        ("i/unlabelled.png", "no label file"),
        ("l/small.png", "image's size"),
        ("l/rotated.png", "Rotate"),
        ("l/unknown_id.png", "77"),
        ("l/unpaired.png", "no image"),
        ("vi/copy.jpg", "i/valid.png"),
        ("i/many11.png", "no label"),
    ):
        assert any(file in line and words in line for line in lines), file
    assert status == 1 and "20 fault(s)" in lines[-1] and "other.png" not in output


def test_absent_class_is_a_warning_and_binary_masks_are_detected(images, tmp_path, run_cli):
    for name in ("a", "day/b"):
        save_image(tmp_path / f"labels/{name}.png", 255 * np.eye(24, 32, dtype=np.uint8))
    status, output = run_cli("check", images, tmp_path / "labels", "--classes", "camvid")
    assert status == 0 and "Warning: No label has a pixel of: building" in output
    findings = dalab.check(images, tmp_path / "labels", classes=["ground", "line"])
    assert (findings.frames, findings.faults, findings.warnings) == (2, [], [])
    (images / "drive.mp4").write_bytes(b"no video")
    findings = dalab.check(images, classes="camvid")
    assert findings.frames == 2 and len(findings.faults) == 1 and "drive.mp4" in findings.faults[0]


def test_export_never_pairs_an_image_with_the_mask_of_another_clip(tmp_path):
    (tmp_path / "task").mkdir()
    (tmp_path / "task/labelmap.txt").write_text("background:0,0,0::\ncar:10,200,30::\nroad:250,0,9::\n")
    for index, clip in enumerate(("day", "night"), 1):
        save_image(tmp_path / f"task/SegmentationClass/{clip}/1.png", COLOURS[np.full((24, 32), index)])
    for directory in ("night", "unknown"):
        save_image(tmp_path / directory / "1.png", build_noise_image(0))
    findings = dalab.check(tmp_path / "night", tmp_path / "task", classes=["road", "car"])
    assert not findings.faults and "1 more frame" in findings.warnings[0]
    with pytest.warns(UserWarning):
        assert (load_export(tmp_path / "night", tmp_path / "task")[0] == 0).all()
    with pytest.raises(InputError, match="could be its 'day/1' or its 'night/1'"):
        load_export(tmp_path / "unknown", tmp_path / "task")


def test_255_stays_ignore_if_another_dataset_uses_it_as_ignore(tmp_path):
    for seed, (name, values) in enumerate((("train", [0, 1, 255]), ("val", [0, 255]))):
        save_image(tmp_path / f"{name}/i/a.png", build_noise_image(seed))
        save_image(tmp_path / f"{name}/l/a.png", np.resize(np.uint8(values), (24, 32)))
    (tmp_path / "train/i/gone.png").symlink_to(tmp_path / "nothing")
    save_image(tmp_path / "train/l/gone.png", np.zeros((24, 32), np.uint8))
    train, val = ((tmp_path / name / "i", tmp_path / name / "l") for name in ("train", "val"))
    link_fault, binary_fault = dalab.check(*train, classes=["a", "b"], validation=val).faults
    assert "link to nothing" in link_fault and "'binary'" in binary_fault
    assert dalab.check(*train, classes=["a", "b"], validation=val, label_format=["own", "binary"]).faults == [
        link_fault
    ]
    with pytest.raises(InputError, match="for each of the 2"):
        dalab.check(*train, classes=["a", "b"], validation=val, label_format="binary")
    assert dalab.check(tmp_path / "val/i/a.png", classes="camvid").frames == 1


def test_check_caches_no_frames_but_training_does(synthetic_dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("DALAB_CACHE", str(tmp_path))
    directories = synthetic_dataset / "val/images", synthetic_dataset / "val/labels"
    assert dalab.check(*directories, classes=scenes.CLASSES).frames == 5
    assert not list(tmp_path.glob("decoded-frames/*"))
    prepare_datasets(
        [RoadScenes(scenes.CLASSES, images=directories[0], labels=directories[1], scale=(256, 256))]
    )
    assert len(list(tmp_path.glob("decoded-frames/*"))) == 10


def test_check_reports_format_pairing_and_class_shares(tmp_path, run_cli):
    write_images(tmp_path, "images/{}.jpg")
    write_masks(tmp_path, "masks/{}_mask.png", [3, 5, 9])
    (tmp_path / "classes.txt").write_text("3 sky #0000ff\n5 road #808080\n9 [bold]car #ff0000\n")
    status, output = run_cli(
        "check", tmp_path / "images", tmp_path / "masks", "--classes", tmp_path / "classes.txt"
    )
    rows = [line.split() for line in output.splitlines()]
    assert status == 0
    assert "mask files; grey ids" in output and "label names add 'mask'" in output
    assert ["road", "5", "#808080", "2688", "43.75%"] in rows
    assert ["[bold]car", "9", "#ff0000", "384", "6.25%"] in rows


def test_one_message_covers_a_dataset_whose_labels_all_fail(tmp_path, run_cli):
    for index in range(6):
        save_image(tmp_path / f"images/{index}.png", build_noise_image(index))
        save_image(tmp_path / f"labels/{index}.png", np.full((24, 32), 77, np.uint8))
    status, output = run_cli("check", tmp_path / "images", tmp_path / "labels", "--classes", "camvid")
    assert status == 1 and "1 fault(s)" in output and "None of the 6 frames" in output and "77" in output


@pytest.mark.parametrize("file_name", ["preview.png", "preview.jpg"])
def test_preview_shows_the_class_colours_and_replaces_only_a_preview(tmp_path, file_name):
    write_images(tmp_path, "images/{}.png")
    write_masks(tmp_path, "labels/{}.png")
    directories = (tmp_path / "images", tmp_path / "labels")
    classes = load_classes(["sky", "road", "car"])
    for _ in range(2):
        dalab.check(*directories, classes=classes, preview=tmp_path / file_name)
    pixels = np.asarray(Image.open(tmp_path / file_name)).astype(int)
    areas = np.array([(np.abs(pixels - colour).max(2) < 6).sum() for colour in classes.palette])
    np.testing.assert_allclose(areas / areas.sum(), [0.5, 0.4375, 0.0625], atol=0.02)
    with pytest.raises(InputError, match="no earlier preview"):
        dalab.check(*directories, classes=classes, preview=tmp_path / "images/0.png")
