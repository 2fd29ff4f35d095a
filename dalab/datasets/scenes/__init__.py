"""Procedural street scenes with exact labels, depth and camera poses, in a source and a target appearance."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image

from .lighting import LOOKS, compute_radiance, sample_lighting, simulate_camera
from .raycast import cast_rays
from .street import CLASSES, SKY, build_street, place_camera

__all__ = ["CLASSES", "LOOKS", "Scene", "render", "write_scenes"]


@dataclass(frozen=True)
class Scene:
    """One frame. World axes are x right, y down and z along the street; the road is the plane y = 0."""

    image: np.ndarray  # (H, W, 3) uint8 RGB
    label: np.ndarray  # (H, W) uint8 indices into CLASSES
    depth: np.ndarray  # (H, W) float32 metres along the optical axis, inf for sky
    intrinsics: np.ndarray  # (3, 3), with pixel centres at integer coordinates as in OpenCV
    pose: np.ndarray  # (4, 4) camera to world


def render(seed: int, look: str, size: tuple[int, int] = (256, 128), frame: int = 0) -> Scene:
    """Render one frame of a drive along a static street.

    Args:
        seed: Selects the street and the camera's trajectory.
        look: The domain, 'simulated' or 'dusk'. It changes the image, but not the label, depth or camera.
        size: (width, height).
        frame: The frame index. The camera advances 0.5 m per frame.
    """
    _check_options(look, size)
    width, height = size
    camera = place_camera(seed, frame, size)
    street = build_street(seed, camera_z=camera.position[2])
    hits = cast_rays(camera, street.solids)

    label = np.full(height * width, SKY, np.uint8)
    label[hits.pixel] = street.label[hits.solid]
    depth = np.full(height * width, np.inf, np.float32)
    depth[hits.pixel] = hits.depth

    lighting = sample_lighting(seed, look)
    sensor_rng = np.random.default_rng(Random(f"sensor {seed} {frame}").getrandbits(64))
    image = simulate_camera(compute_radiance(street, hits, camera, lighting), lighting, sensor_rng)
    return Scene(
        image, label.reshape(height, width), depth.reshape(height, width), camera.intrinsics, camera.pose
    )


def write_scenes(
    folder: Path, look: str, seeds: Iterable[int], size: tuple[int, int] = (256, 128), frames: int = 1
) -> None:
    """Write `<seed:05d>_<frame:03d>` files to images/, labels/, depth/ and cameras/ under `folder`.

    Args:
        folder: The output directory.
        look, size: As for `render`.
        seeds: One drive is rendered for each.
        frames: The number of frames of each drive.
    """
    _check_options(look, size)
    for directory_name in ("images", "labels", "depth", "cameras"):
        (folder / directory_name).mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        for frame in range(frames):
            scene = render(seed, look, size, frame)
            stem = f"{seed:05d}_{frame:03d}"
            Image.fromarray(scene.image).save(folder / "images" / f"{stem}.png", compress_level=1)
            Image.fromarray(scene.label).save(folder / "labels" / f"{stem}.png")
            np.save(folder / "depth" / f"{stem}.npy", scene.depth)
            camera = {"intrinsics": scene.intrinsics.tolist(), "pose": scene.pose.tolist()}
            (folder / "cameras" / f"{stem}.json").write_text(json.dumps(camera))


def _check_options(look: str, size: tuple[int, int]) -> None:
    if look not in LOOKS:
        raise ValueError(f"`look` must be one of {', '.join(LOOKS)}, but got {look!r}.")
    if min(size) < 2:
        raise ValueError(f"`size` must be at least 2 x 2 pixels, but got {size}.")
