"""Generated benchmark inputs of any size: single frames, labelled image directories and videos."""

import math
import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np

from dalab.datasets import scenes
from dalab.io.classes import CITYSCAPES

Size = tuple[int, int]  # width, height
SCENE_CLASS_COUNT = len(scenes.CLASSES)
DISTINCT_IMAGE_COUNT = 16
DISTINCT_VIDEO_FRAME_COUNT = 40
KEYFRAME_INTERVAL = 20


def render_street_frame(seed: int, size: Size, look: str = "dusk") -> tuple[np.ndarray, np.ndarray]:
    """Return a generated (H, W, 3) RGB image and its (H, W) label in Cityscapes' training ids, as uint8."""
    scene = scenes.render(seed, look, size)
    training_ids = np.array([CITYSCAPES.find_index([name]) for name in scenes.CLASSES], np.uint8)
    return scene.image, training_ids[scene.label]


class GeneratedInput(ABC):
    """Files in one directory, which are written on demand and then reused."""

    @property
    @abstractmethod
    def directory(self) -> Path:
        """The directory, whose name encodes every parameter of the input."""

    @property
    def label_directory(self) -> Path:
        """The directory with one mask for each frame."""
        return self.directory / "labels"

    def write(self) -> None:
        """Write the files, unless an earlier call has completed them."""
        marker_path = self.directory / ".done"
        if marker_path.exists():
            return
        self.label_directory.mkdir(parents=True, exist_ok=True)
        self._write_files()
        marker_path.touch()

    @abstractmethod
    def _write_files(self) -> None: ...


@dataclass(frozen=True)
class GeneratedFrames(GeneratedInput):
    """Labelled JPEG images and a class file. Frames after the first 16 are hard links to those.

    Attributes:
        root: The parent of `directory`.
        frame_count: The number of frames.
        size: Their width and height.
        class_count: With more than the scenes' 8 classes, each vertical stripe gets its own 8 class ids.
        seed: Inputs with different seeds share no scene.
    """

    root: Path
    frame_count: int
    size: Size
    class_count: int = SCENE_CLASS_COUNT
    seed: int = 0

    @property
    def directory(self) -> Path:
        width, height = self.size
        return self.root / f"frames_{self.frame_count}_{width}_{height}_{self.class_count}_{self.seed}"

    @property
    def image_directory(self) -> Path:
        return self.directory / "images"

    @property
    def class_file(self) -> Path:
        return self.directory / "classes.txt"

    @property
    def dataset_config(self) -> dict[str, str]:
        """The frames as a config's `dataset` or domain."""
        return {"images": str(self.image_directory), "labels": str(self.label_directory)}

    def _write_files(self) -> None:
        self.image_directory.mkdir(exist_ok=True)
        for index in range(self.frame_count):
            image_path = self.image_directory / f"{index:05d}.jpg"
            label_path = self.label_directory / f"{index:05d}.png"
            if index < DISTINCT_IMAGE_COUNT:
                image, label = self._render_frame(index)
                cv2.imwrite(str(image_path), image[..., ::-1])
                cv2.imwrite(str(label_path), label)
                continue
            for path in (image_path, label_path):
                path.unlink(missing_ok=True)
                os.link(path.with_stem(f"{index % DISTINCT_IMAGE_COUNT:05d}"), path)
        extra_names = [f"class_{index}" for index in range(SCENE_CLASS_COUNT, self.class_count)]
        self.class_file.write_text("\n".join([*scenes.CLASSES, *extra_names]))

    def _render_frame(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        width, height = self.size
        scene = scenes.render(100 * self.seed + index, "dusk", (min(width, 512), min(height, 256)))
        noise = np.random.default_rng(index).normal(0, 3, (height, width, 1))
        image = cv2.resize(scene.image, self.size) + noise
        stripe_count = math.ceil(self.class_count / SCENE_CLASS_COUNT)
        stripe_indices = np.arange(width) * stripe_count // width
        scene_label = cv2.resize(scene.label, self.size, interpolation=cv2.INTER_NEAREST)
        label = (scene_label + SCENE_CLASS_COUNT * stripe_indices) % self.class_count
        return image.clip(0, 255).astype(np.uint8), label.astype(np.uint8)


@dataclass(frozen=True)
class GeneratedVideo(GeneratedInput):
    """A video at 10 frames a second that plays 40 frames forwards and backwards, and its labels.

    Attributes:
        root: The parent of `directory`.
        frame_count: The number of frames.
        size: Their width and height.
    """

    root: Path
    frame_count: int
    size: Size

    @property
    def directory(self) -> Path:
        width, height = self.size
        return self.root / f"video_{self.frame_count}_{width}_{height}"

    @property
    def video_path(self) -> Path:
        return self.directory / "drive.mp4"

    @property
    def keyframe_label_directory(self) -> Path:
        """The directory with the mask of every 20th frame."""
        return self.directory / "keys"

    def _write_files(self) -> None:
        width, height = self.size
        render_size = (min(width, 512), min(height, 288))
        distinct_count = min(self.frame_count, DISTINCT_VIDEO_FRAME_COUNT)
        distinct_scenes = [scenes.render(0, "dusk", render_size, index) for index in range(distinct_count)]
        last_index = DISTINCT_VIDEO_FRAME_COUNT - 1
        self.keyframe_label_directory.mkdir(exist_ok=True)
        with av.open(str(self.video_path), "w") as container:
            stream = container.add_stream("libx264", rate=10, options={"preset": "ultrafast", "g": "30"})
            assert isinstance(stream, av.VideoStream)
            stream.width = width
            stream.height = height
            for index in range(self.frame_count):
                scene = distinct_scenes[last_index - abs(index % (2 * last_index) - last_index)]
                image = np.asarray(cv2.resize(scene.image, self.size), np.uint8)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
                label = cv2.resize(scene.label, self.size, interpolation=cv2.INTER_NEAREST)
                label_name = f"{index:06d}.png"
                cv2.imwrite(str(self.label_directory / label_name), label)
                if index % KEYFRAME_INTERVAL == 0:
                    cv2.imwrite(str(self.keyframe_label_directory / label_name), label)
            container.mux(stream.encode())
