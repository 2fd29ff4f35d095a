"""Every label format gives the same class pixels, through every command that takes labels."""

import shutil

import numpy as np
import pytest

import dalab
from dalab import InputError
from dalab.io.class_loading import load_classes
from dalab.io.classes import ClassSet
from dalab.io.masks import write_label
from tests.utils import annotation_writers
from tests.utils.clips import read_all_images, write_video
from tests.utils.datasets import save_image
from tests.utils.label_directories import (
    CLASS_COLOURS,
    CLASS_NAMES,
    PIXEL_COUNTS,
    build_image,
    build_label,
    load_labels,
    write_images,
    write_label_map,
    write_masks,
)

LABELS = {str(index): build_label(index) for index in range(2)}


def write_vector_export(root, writer):
    write_images(root, "images/{}.png")
    writer(root / "export", LABELS, CLASS_NAMES[1:])
    return root / "images", root / "export"


def write_labelme_beside_images(root):
    write_images(root, "annotated/{}.png")
    annotation_writers.write_labelme_labels(root / "annotated", LABELS, CLASS_NAMES[1:])
    return root / "annotated", root / "annotated"


def write_roboflow(root):
    """The export numbers its classes alphabetically."""
    write_images(root, "train/{}.jpg")
    write_masks(root, "train/{}_mask.png", [0, 2, 1])
    (root / "train/_classes.csv").write_text("Pixel Value, Class\n0, background\n1, car\n2, road")
    return root / "train", root / "train"


def write_cvat_masks(root):
    write_images(root, "task/JPEGImages/{}.jpg")
    write_masks(root, "task/SegmentationClass/{}.png", CLASS_COLOURS)
    write_masks(root, "task/SegmentationObject/{}.png", CLASS_COLOURS[::-1])
    write_label_map(root / "task")
    return root / "task", root / "task"


def write_cvat_cityscapes(root):
    names = ["background", "bicycle", "building", "bus", "person", "pole", "sidewalk", "car", "road"]
    write_images(root, "imgsFine/leftImg8bit/default/{}_leftImg8bit.png")
    write_masks(root, "gtFine/default/{}_gtFine_labelIds.png", [0, 8, 7])
    write_masks(root, "gtFine/default/{}_gtFine_color.png", CLASS_COLOURS)
    (root / "label_colors.txt").write_text(
        "".join(f"{9 * i} {i} {i} {name}\n" for i, name in enumerate(names))
    )
    return root / "imgsFine/leftImg8bit", root / "gtFine"


def write_labelme_voc(root):
    write_images(root, "voc/JPEGImages/{}.jpg")
    write_images(root, "voc/SegmentationClassVisualization/{}.jpg")
    write_masks(root, "voc/SegmentationClass/{}.png", [0, 2, 1])
    (root / "voc/class_names.txt").write_text("_background_\ncar\nroad")
    return root / "voc", root / "voc"


def write_zip(root, writer):
    images, labels = write_vector_export(root, writer)
    return images, type(root)(shutil.make_archive(labels, "zip", labels))


EXPORT_WRITERS = {
    "coco": lambda root: write_vector_export(root, annotation_writers.write_coco_labels),
    "labelme": write_labelme_beside_images,
    "cvat_xml": lambda root: write_vector_export(root, annotation_writers.write_cvat_image_labels),
    "cvat_xml_zip": lambda root: write_zip(root, annotation_writers.write_cvat_image_labels),
    "yolo": lambda root: write_vector_export(root, annotation_writers.write_yolo_labels),
    "roboflow": write_roboflow,
    "cvat_masks": write_cvat_masks,
    "cvat_cityscapes": write_cvat_cityscapes,
    "labelme_voc": write_labelme_voc,
}


@pytest.fixture(params=EXPORT_WRITERS)
def export(request, tmp_path):
    return EXPORT_WRITERS[request.param](tmp_path / "data")


def test_check_counts_the_same_pixels_with_given_and_with_declared_classes(export):
    for classes in (CLASS_NAMES, CLASS_NAMES[::-1], export[1]):
        findings = dalab.check(*export, classes=classes)
        assert (findings.frames, findings.faults) == (2, [])
        counts = findings.datasets[0].pixel_counts
        assert {
            name and name.strip("_"): count for name, count in counts.items() if count or not name
        } == PIXEL_COUNTS


@pytest.mark.filterwarnings("ignore:.*not in the class set")
def test_score_reads_the_export_as_labels(export, tmp_path):
    write_masks(tmp_path, "predictions/{}.png")
    assert dalab.score(tmp_path / "predictions", export[1], CLASS_NAMES).to_json()["mIoU"] == 100


@pytest.mark.filterwarnings("ignore:.*not in the class set", "ignore:Skipped")
def test_propagate_reads_the_export_as_keyframes(export, tmp_path):
    dalab.propagate(*export, CLASS_NAMES, tmp_path / "output", dense=True, overlay=False)
    np.testing.assert_array_equal(read_all_images(tmp_path / "output/labels"), list(LABELS.values()))


@pytest.mark.parametrize("export_format", ["masks", "xml"])
def test_cvat_video_export_labels_frames_of_the_video(tmp_path, export_format):
    video = write_video(tmp_path / "drive.mp4", [build_image(index) for index in range(4)])
    if export_format == "masks":
        write_masks(tmp_path, "export/SegmentationClass/frame_00000{}.png", CLASS_COLOURS)
        write_masks(tmp_path, "export/SegmentationObject/frame_00000{}.png", CLASS_COLOURS)
        write_label_map(tmp_path / "export")
    else:
        annotation_writers.write_cvat_video_labels(tmp_path / "export", LABELS, CLASS_NAMES[1:])
    assert (
        dalab.check(video, tmp_path / "export", classes=CLASS_NAMES).datasets[0].pixel_counts == PIXEL_COUNTS
    )
    dalab.propagate(video, tmp_path / "export", CLASS_NAMES, tmp_path / "output", dense=True, overlay=False)
    with pytest.warns(UserWarning, match="2 predictions have no label"):
        report = dalab.score(tmp_path / "output", tmp_path / "export", CLASS_NAMES)
    assert report.to_json()["mIoU"] == 100


def test_file_name_does_not_override_the_class_file_or_label_format(tmp_path):
    images, labels = write_cvat_cityscapes(tmp_path)
    class_file = (tmp_path / "label_colors.txt").rename(tmp_path / "classes.txt")
    for label_format in (None, "own"):
        counts = (
            dalab.check(images, labels, classes=class_file, label_format=label_format)
            .datasets[0]
            .pixel_counts
        )
        assert (counts["road"], counts["car"], counts["sidewalk"]) == (2688, 384, 0)


def test_official_cityscapes_ids_are_recognised_or_refused_if_ambiguous(tmp_path):
    write_images(tmp_path, "images/ulm_00000{}_000019_leftImg8bit.png")
    write_masks(tmp_path, "labels/ulm_00000{}_000019_gtFine_labelIds.png", [23, 7, 26])
    directories = (tmp_path / "images", tmp_path / "labels")
    np.testing.assert_array_equal(load_labels(*directories, ["sky", "road", "car"])[0], build_label(0))
    with pytest.raises(InputError, match="'cityscapes' or 'own'"):
        load_labels(*directories, [f"class_{index}" for index in range(30)])


def test_id_with_two_names_is_refused_until_the_label_format_decides(tmp_path):
    images, labels = write_roboflow(tmp_path)
    classes = ["background", "car", "street"]
    (fault,) = dalab.check(images, labels, classes=classes).faults
    assert "calls id 2 'road'" in fault and "`label_format`" in fault
    by_id = dalab.check(images, labels, classes=classes, label_format="own")
    assert by_id.datasets[0].pixel_counts["street"] == 2688
    by_name = dalab.check(images, labels, classes=classes, label_format=str(labels / "_classes.csv"))
    assert by_name.datasets[0].pixel_counts[None] == 2688


def test_yolo_indices_without_a_data_yaml_are_not_guessed(tmp_path):
    directories = write_vector_export(tmp_path, annotation_writers.write_yolo_labels)
    (tmp_path / "export/data.yaml").unlink()
    with pytest.raises(InputError, match=r"no data\.yaml.*`label_format`"):
        load_labels(*directories)
    np.testing.assert_array_equal(load_labels(*directories, label_format="yolo")[0], build_label(0))
    without_background = load_labels(*directories, ["road", "car"])[0]
    np.testing.assert_array_equal(without_background, np.uint8([255, 0, 1])[build_label(0)])


def test_yolo_names_come_from_a_class_list_beside_the_labels(tmp_path):
    images, _ = write_vector_export(tmp_path, annotation_writers.write_yolo_labels)
    np.testing.assert_array_equal(load_labels(images, tmp_path / "export/data.yaml")[0], build_label(0))
    (tmp_path / "export/data.yaml").unlink()
    (tmp_path / "export/labels/classes.txt").write_text("road\ncar\n")
    np.testing.assert_array_equal(load_labels(images, tmp_path / "export/labels")[0], build_label(0))


def test_polygons_win_against_fewer_masks(tmp_path):
    directories = write_labelme_beside_images(tmp_path)
    save_image(directories[0] / "0_mask.png", build_label(1))
    findings = dalab.check(*directories, classes=CLASS_NAMES)
    assert findings.datasets[0].pixel_counts == PIXEL_COUNTS
    assert "0_mask.png" in findings.warnings[0]


def test_video_labels_may_lie_in_a_subset_directory_but_not_in_another_videos(tmp_path):
    video = write_video(tmp_path / "drive.mp4", [build_image(index) for index in range(2)])
    for directory, frame_count in (("default", 2), ("other_drive", 0)):
        write_masks(tmp_path, f"{directory}_labels/{directory}/frame_{{}}.png")
        assert dalab.check(video, tmp_path / f"{directory}_labels", classes=CLASS_NAMES).frames == frame_count


def test_rename_applies_to_polygon_classes(tmp_path):
    directories = write_vector_export(tmp_path, annotation_writers.write_coco_labels)
    label = load_labels(*directories, ["other", "vehicle"], rename=dict(car="vehicle", road="other"))[0]
    np.testing.assert_array_equal(label, np.uint8([255, 0, 1])[build_label(0)])


def test_pascal_voc_uses_the_images_that_have_masks(tmp_path):
    root = tmp_path / "VOCdevkit/VOC2012"
    write_images(root, "JPEGImages/2007_{}.jpg")
    save_image(root / "JPEGImages/2008_9.jpg", build_image(3))
    write_masks(root, "SegmentationClass/2007_{}.png", [0, 15, 7])
    annotation_writers.write_text(root / "ImageSets/Segmentation/val.txt", "2007_1\n")
    findings = dalab.check(root / "JPEGImages", tmp_path, classes=root)
    assert (findings.frames, findings.faults) == (2, [])
    assert "2008_9.jpg" in findings.warnings[0]
    assert findings.datasets[0].pixel_counts["person"] == 2688
    dataset = dalab.datasets.RoadScenes(["car", "person"], "voc", "val", root.parent)
    assert dataset.class_pixels.tolist() == [[192, 1344]]


@pytest.mark.parametrize("suffix", [".npy", ".json", ".jpg"])
def test_unknown_format_gets_one_message_about_the_directory(tmp_path, suffix):
    write_images(tmp_path, "images/{}.png")
    for index in range(2):
        annotation_writers.write_text(tmp_path / f"other/{index}{suffix}", "{}")
    if suffix == ".jpg":
        write_images(tmp_path, "other/{}.jpg")
    (fault,) = dalab.check(tmp_path / "images", tmp_path / "other", classes=CLASS_NAMES).faults
    assert "no labels in a known format" in fault and f"2 {suffix} file(s)" in fault
    with pytest.raises(InputError, match="no labels in a known format"):
        load_classes(tmp_path / "other")


def test_one_image_file_and_one_mask_file_pair_whatever_their_names(tmp_path):
    image = save_image(tmp_path / "img.png", build_image(0))
    mask = save_image(tmp_path / "label.png", build_label(0))
    np.testing.assert_array_equal(load_labels(image, mask)[0], build_label(0))


def test_no_file_is_both_image_and_label(tmp_path):
    images, _ = write_roboflow(tmp_path)
    for path in images.glob("*.jpg"):
        path.unlink()
    (fault,) = dalab.check(images, images, classes=CLASS_NAMES).faults
    assert "holds no images" in fault
    grey_image = save_image(tmp_path / "grey/a.png", build_image(0)[..., 0])
    (tmp_path / "links").mkdir()
    (tmp_path / "links/a.png").symlink_to(grey_image)
    (fault,) = dalab.check(tmp_path / "grey", tmp_path / "links", classes=CLASS_NAMES).faults
    assert "are the same file" in fault


def test_written_masks_keep_their_classes_beside_other_masks(tmp_path):
    write_images(tmp_path, "images/{}.png")
    first_name, second_name = (
        path.relative_to(tmp_path / "images") for path in sorted(tmp_path.rglob("*.png"))
    )
    expected = [build_label(0), build_label(1)]
    reversed_indices = np.arange(len(CLASS_NAMES), dtype=np.uint8)[::-1]
    write_label(tmp_path / "labels" / first_name, reversed_indices[expected[0]], ClassSet(CLASS_NAMES[::-1]))
    save_image(tmp_path / "labels" / second_name, expected[1])
    np.testing.assert_array_equal(load_labels(tmp_path / "images", tmp_path / "labels"), expected)


@pytest.mark.slow
def test_foreign_masks_in_an_output_need_a_label_format_if_ids_differ(trained_run_directory, tmp_path):
    save_image(tmp_path / "images/0.png", build_image(0))
    dalab.predict(trained_run_directory, tmp_path / "images", tmp_path / "out")
    names = load_classes(tmp_path / "out").names[::-1]
    save_image(tmp_path / "out/labels/0.png", np.zeros_like(build_label(0)))
    directories = tmp_path / "images", tmp_path / "out/labels"
    with pytest.raises(InputError, match="another program wrote"):
        load_labels(*directories, names)
    assert (load_labels(*directories, names, label_format="own")[0] == 0).all()
    class_file = str(trained_run_directory / "run.json")
    assert (load_labels(*directories, names, label_format=class_file)[0] == len(names) - 1).all()
