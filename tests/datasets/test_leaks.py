import os
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

import dalab
from dalab import InputError
from dalab.datasets import RoadScenes, scenes
from dalab.datasets.leaks import check_no_leak
from tests.utils.datasets import save_image
from tests.utils.label_directories import CLASS_NAMES, write_images, write_masks

COPY_METHODS = {
    "half": lambda image: np.asarray(Image.fromarray(image).resize((128, 64))),
    "double": lambda image: np.asarray(Image.fromarray(image).resize((512, 256))),
    "nearest": lambda image: cv2.resize(image, (100, 50), interpolation=cv2.INTER_NEAREST),
    "square": lambda image: cv2.resize(image, (96, 96)),
    "jpeg": lambda image: cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 40])[1], 1),
}


def write_frames(directory, images, suffix=".png"):
    for name, image in images.items():
        save_image(directory / f"images/{name}{suffix}", image)
        save_image(directory / f"labels/{name}.png", np.eye(*image.shape[:2], dtype=np.uint8))
    return directory / "images", directory / "labels"


def test_check_finds_resized_and_compressed_copies_but_not_the_next_frame(tmp_path):
    image = scenes.render(0, "simulated", (256, 128)).image
    training = write_frames(tmp_path / "training", {"original": image})
    copies = {name: method(image) for name, method in COPY_METHODS.items()}
    next_frame = scenes.render(0, "simulated", (256, 128), frame=1).image
    validation = write_frames(tmp_path / "validation", {**copies, "next": next_frame})
    faults = dalab.check(*training, classes=CLASS_NAMES, validation=validation).faults
    assert len(faults) == len(copies)
    assert all(
        f"{name}.png is for validation" in fault for name, fault in zip(sorted(copies), faults, strict=True)
    )


def test_frame_of_a_still_camera_is_a_warning_and_a_recompressed_jpeg_an_error(tmp_path):
    image = scenes.render(0, "simulated", (256, 128)).image
    training = write_frames(tmp_path / "training", {"original": image}, ".jpg")
    recompressed = np.asarray(Image.open(training[0] / "original.jpg"))
    images = {"copy": recompressed, "still": cv2.add(image, np.full_like(image, 4))}
    findings = dalab.check(
        *training, classes=["a", "b"], validation=write_frames(tmp_path / "validation", images, ".jpg")
    )
    (fault,) = findings.faults
    (warning,) = findings.warnings
    assert "copy.jpg" in fault
    assert "nearly identical" in warning and "still.jpg" in warning


def open_dataset(directory, **options):
    return RoadScenes(CLASS_NAMES, images=directory / "images", labels=directory / "labels", **options)


@pytest.fixture
def training_directory(tmp_path):
    write_images(tmp_path, "training/images/{}.png")
    write_masks(tmp_path, "training/labels/{}.png")
    return tmp_path / "training"


@pytest.mark.parametrize("method", ["copy", "symlink", "hard link"])
def test_training_refuses_scored_labels_behind_links_and_copies(training_directory, tmp_path, method):
    functions = {"copy": shutil.copyfile, "symlink": os.symlink, "hard link": os.link}
    shutil.copytree(training_directory, tmp_path / "validation", copy_function=functions[method])
    validation = {"domains.dusk": open_dataset(tmp_path / "validation")}
    with pytest.raises(InputError, match=r"is both in streams\.source and.*in domains\.dusk"):
        check_no_leak({"streams.source": open_dataset(training_directory)}, validation)
    check_no_leak({"streams.target": open_dataset(training_directory, labelled=False)}, validation)


def test_content_hash_follows_the_content_and_not_the_path(training_directory, tmp_path):
    expected = open_dataset(training_directory).content_hash
    moved = shutil.copytree(training_directory, tmp_path / "moved", copy_function=shutil.copyfile)
    assert open_dataset(moved).content_hash == expected
    write_masks(moved, "labels/{}.png", [0, 2, 1])
    assert open_dataset(moved).content_hash != expected
    save_image(training_directory / "images/0.png", np.zeros((48, 64, 3), np.uint8))
    assert open_dataset(training_directory).content_hash != expected
