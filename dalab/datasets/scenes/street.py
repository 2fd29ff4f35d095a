"""Procedural street geometry and the camera's trajectory."""

import colorsys
import math
from dataclasses import dataclass
from enum import IntEnum, auto
from itertools import pairwise
from random import Random
from typing import NamedTuple

import numpy as np

from .raycast import Camera, Solids

CLASSES = ("road", "sidewalk", "building", "pole", "vegetation", "sky", "person", "car")
ROAD, SIDEWALK, BUILDING, POLE, VEGETATION, SKY, PERSON, CAR = range(len(CLASSES))

METRES_PER_FRAME = 0.5
LANE_WIDTH = 3.0
KERB_X = LANE_WIDTH + 2.0  # a driving lane and a parking strip on each side of x = 0
KERB_HEIGHT = 0.14
BLOCK_LENGTH = 36.0
# The number of blocks drawn ahead of the camera. A solid is a few pixels tall when it comes into range.
BUILDING_BLOCKS = 12
FURNITURE_BLOCKS = 4
STREET_LENGTH = 1e5
PAVED_WIDTH = 1e3  # the sidewalk extends behind the plots, so gaps between them show ground

Triple = tuple[float, float, float]
# Values of `Solids.roundness`.
BOX = (0, 0, 0)
CYLINDER = (1, 0, 1)
WHEEL = (0, 1, 1)
ELLIPSOID = (1, 1, 1)
ROUNDED = (0.4, 0.4, 0.55)
FACADE_COLOURS = (
    (0.72, 0.40, 0.30),
    (0.86, 0.74, 0.54),
    (0.84, 0.80, 0.72),
    (0.62, 0.48, 0.38),
    (0.60, 0.62, 0.66),
    (0.84, 0.60, 0.44),
)


class Material(IntEnum):
    PLAIN = auto()
    ASPHALT = auto()
    PAVING = auto()
    FACADE = auto()
    FOLIAGE = auto()
    CAR_BODY = auto()
    CAR_CABIN = auto()


class Part(NamedTuple):
    """One solid with its class and appearance."""

    label: int
    material: Material
    colour: Triple
    roundness: Triple
    base_centre: Triple  # x, height above the road, z
    size: Triple  # along x, upwards, along z


@dataclass(frozen=True)
class Street:
    solids: Solids
    label: np.ndarray  # (N,)
    material: np.ndarray  # (N,)
    colour: np.ndarray  # (3, N) RGB in [0, 1]


def place_camera(seed: int, frame: int, size: tuple[int, int]) -> Camera:
    """Return the camera of `frame`, in the lane without traffic. `seed` selects the side of the road."""
    rng = Random(f"drive {seed}")
    height = rng.uniform(1.35, 1.8)
    heading = rng.uniform(-0.14, 0.14)
    phase = rng.uniform(0, math.tau) + frame / 12
    x = _get_camera_side(seed) * LANE_WIDTH / 2 + 0.35 * math.sin(phase)
    return Camera((x, -height, frame * METRES_PER_FRAME), heading + 0.05 * math.cos(phase), size)


def build_street(seed: int, camera_z: float) -> Street:
    """Return the blocks visible from `camera_z`. Each has its own seed, so it is the same in all frames."""
    rng = Random(f"street {seed}")
    sidewalk_width = rng.uniform(2.8, 4.5)
    parts = _build_ground(rng)
    current_block = math.floor(camera_z / BLOCK_LENGTH)
    for block_offset in range(-1, BUILDING_BLOCKS + 1):  # parts overhang from the block behind
        rng = Random(f"block {seed} {current_block + block_offset}")
        start = (current_block + block_offset) * BLOCK_LENGTH
        for side in (-1, 1):
            parts += _build_frontage(rng, side, start, KERB_X + sidewalk_width)
        if block_offset <= FURNITURE_BLOCKS:
            for side in (-1, 1):
                parts += _build_street_furniture(rng, side, start, sidewalk_width)
                parts += _build_traffic(rng, side, start, is_camera_lane=side == _get_camera_side(seed))

    rows = [
        (part.label, part.material, *part.colour, *part.roundness, *part.base_centre, *part.size)
        for part in parts
    ]
    table = np.array(rows, np.float32).T.copy()
    colour, roundness, (x, base, z), (width, height, length) = table[2:].reshape(4, 3, -1)
    low = np.stack([x - width / 2, -(base + height), z - length / 2])
    high = np.stack([x + width / 2, -base, z + length / 2])
    return Street(Solids(low, high, roundness), table[0].astype(np.uint8), table[1].astype(np.uint8), colour)


def _get_camera_side(seed: int) -> int:
    return 1 if seed % 2 == 0 else -1


def _scale_triple(values: Triple, factor: float) -> Triple:
    return values[0] * factor, values[1] * factor, values[2] * factor


def _sample_paint_colour(rng: Random) -> Triple:
    return colorsys.hsv_to_rgb(rng.uniform(0.52, 1.14) % 1, rng.uniform(0.45, 0.9), rng.uniform(0.55, 0.95))


def _sample_leaf_colour(rng: Random) -> Triple:
    return colorsys.hsv_to_rgb(rng.uniform(0.22, 0.35), rng.uniform(0.6, 0.8), rng.uniform(0.45, 0.68))


def _build_ground(rng: Random) -> list[Part]:
    asphalt = _scale_triple((0.36, 0.36, 0.39), rng.uniform(0.88, 1.12))
    paving = _scale_triple((0.70, 0.66, 0.62), rng.uniform(0.9, 1.1))
    parts = [Part(ROAD, Material.ASPHALT, asphalt, BOX, (0, -1, 0), (2 * KERB_X + 1, 1, STREET_LENGTH))]
    for side in (-1, 1):
        base_centre = (side * (KERB_X + PAVED_WIDTH / 2), 0, 0)
        parts.append(
            Part(
                SIDEWALK, Material.PAVING, paving, BOX, base_centre, (PAVED_WIDTH, KERB_HEIGHT, STREET_LENGTH)
            )
        )
    return parts


def _build_frontage(rng: Random, side: int, start: float, front_x: float) -> list[Part]:
    """Return three plots, each with a building or with a hedge in front of a tree."""
    edges = [
        start + BLOCK_LENGTH * fraction for fraction in (0, rng.uniform(0.25, 0.4), rng.uniform(0.6, 0.75), 1)
    ]
    parts = []
    for near, far in pairwise(edges):
        z = (near + far) / 2
        if rng.random() < 0.85:
            colour = _scale_triple(rng.choice(FACADE_COLOURS), rng.uniform(0.85, 1.1))
            base_centre = (side * (front_x + rng.uniform(0, 1.2) + 7), 0.0, z)
            size = (14.0, 3 * rng.randint(2, 5) + 0.5, far - near)
            parts.append(Part(BUILDING, Material.FACADE, colour, BOX, base_centre, size))
        else:
            base_centre = (side * (front_x + 0.8), -0.5, z)
            size = (1.6, rng.uniform(1.8, 2.6), far - near)
            parts.append(
                Part(VEGETATION, Material.FOLIAGE, _sample_leaf_colour(rng), ROUNDED, base_centre, size)
            )
            parts += _build_tree(rng, side * (front_x + 3.5), z, radius=rng.uniform(2.2, 3.2))
    return parts


def _build_street_furniture(rng: Random, side: int, start: float, sidewalk_width: float) -> list[Part]:
    parts = []
    for slot in range(6):
        z = start + (slot + rng.uniform(0.2, 0.8)) * BLOCK_LENGTH / 6
        object_draw = rng.random()
        if object_draw < 0.45:
            parts += _build_pole(rng, side, z)
        elif object_draw < 0.72:
            parts += _build_tree(rng, side * (KERB_X + 1), z, radius=rng.uniform(1.1, 1.8))
        if rng.random() < 0.5:
            x = side * (KERB_X + rng.uniform(0.9, sidewalk_width - 0.5))
            parts += _build_person(rng, x, KERB_HEIGHT, start + slot * BLOCK_LENGTH / 6)
    return parts


def _build_traffic(rng: Random, side: int, start: float, is_camera_lane: bool) -> list[Part]:
    parts = []
    for slot in range(6):
        z = start + (slot + rng.uniform(0.4, 0.6)) * BLOCK_LENGTH / 6
        object_draw = rng.random()
        if object_draw < 0.27:
            parts += _build_car(rng, side * (KERB_X - 1.05), z)
        elif object_draw < 0.55:
            parts += _build_person(rng, side * rng.uniform(LANE_WIDTH, KERB_X - 0.4), 0, z)
        if not is_camera_lane and rng.random() < 0.17:
            parts += _build_car(rng, side * LANE_WIDTH / 2, z)
    return parts


def _build_tree(rng: Random, x: float, z: float, radius: float) -> list[Part]:
    trunk_height = rng.uniform(2.0, 2.8)
    leaf_colour = _sample_leaf_colour(rng)
    trunk_size = (0.25 * radius, trunk_height + radius, 0.25 * radius)
    parts = [Part(VEGETATION, Material.PLAIN, (0.38, 0.26, 0.15), CYLINDER, (x, 0, z), trunk_size)]
    for shift, lift, scale in ((0, 0.3, 2.0), (-0.55, 0.1, 1.3), (0.55, 0.2, 1.3)):
        base_centre = (x + shift * radius, trunk_height + lift * radius, z + rng.uniform(-0.5, 0.5) * radius)
        diameter = scale * radius
        size = (diameter, diameter * rng.uniform(0.85, 1.2), diameter)
        parts.append(Part(VEGETATION, Material.FOLIAGE, leaf_colour, ELLIPSOID, base_centre, size))
    return parts


def _build_pole(rng: Random, side: int, z: float) -> list[Part]:
    # Thicker than real lamp posts, so that they span a few pixels at 256 x 128.
    x = side * (KERB_X + 0.35)
    height = rng.uniform(4.2, 6.0)
    width = rng.uniform(0.28, 0.38)
    steel = _scale_triple((0.36, 0.43, 0.48), rng.uniform(0.75, 1.15))
    lamp_base_centre = (x - side * 1.2, height - 0.3, z)
    return [
        Part(POLE, Material.PLAIN, steel, CYLINDER, (x, 0, z), (width, height, width)),
        Part(POLE, Material.PLAIN, steel, BOX, (x - side * 0.7, height - 0.18, z), (1.4, 0.18, 0.18)),
        Part(POLE, Material.PLAIN, (1.0, 0.95, 0.75), ELLIPSOID, lamp_base_centre, (0.7, 0.26, 0.4)),
    ]


def _build_person(rng: Random, x: float, ground: float, z: float) -> list[Part]:
    scale = rng.uniform(0.95, 1.12)
    stride = rng.uniform(-0.18, 0.18)
    shirt = _sample_paint_colour(rng)
    trousers = _scale_triple((0.16, 0.2, 0.38), rng.uniform(0.5, 1.4))
    skin = _scale_triple((0.96, 0.74, 0.6), rng.uniform(0.5, 1.0))
    limbs = (  # colour, shape, offset in x, height and z, size
        (trousers, CYLINDER, -0.13, 0, stride, (0.22, 0.92, 0.22)),
        (trousers, CYLINDER, 0.13, 0, -stride, (0.22, 0.92, 0.22)),
        (shirt, ROUNDED, 0, 0.84, 0, (0.5, 0.66, 0.34)),
        (shirt, ELLIPSOID, -0.29, 0.76, -stride / 2, (0.16, 0.7, 0.18)),
        (shirt, ELLIPSOID, 0.29, 0.76, stride / 2, (0.16, 0.7, 0.18)),
        (skin, ELLIPSOID, 0, 1.48, 0, (0.27, 0.32, 0.27)),
    )
    return [
        Part(
            PERSON,
            Material.PLAIN,
            colour,
            shape,
            (x + dx * scale, ground + base * scale, z + dz * scale),
            _scale_triple(size, scale),
        )
        for colour, shape, dx, base, dz, size in limbs
    ]


def _build_car(rng: Random, x: float, z: float) -> list[Part]:
    paint = (
        _sample_paint_colour(rng)
        if rng.random() < 0.75
        else _scale_triple((0.92, 0.93, 0.96), rng.uniform(0.7, 1.0))
    )
    length = rng.uniform(3.8, 4.6)
    roof_height = rng.uniform(1.45, 1.75)
    cabin_size = (1.62, roof_height - 0.3, length * rng.uniform(0.58, 0.75))
    parts = [
        # A patch of darker road, coplanar with the road, approximates the shadow.
        Part(ROAD, Material.PLAIN, (0.15, 0.15, 0.17), (0.6, 0, 0.6), (x, -1, z), (1.95, 1, length + 0.2)),
        Part(CAR, Material.CAR_BODY, paint, ROUNDED, (x, 0.22, z), (1.8, 0.78, length)),
        Part(CAR, Material.CAR_CABIN, paint, (0.45, 0.5, 0.8), (x, 0.3, z), cabin_size),
    ]
    for dx in (-0.8, 0.8):
        for dz in (-0.3 * length, 0.3 * length):
            parts.append(
                Part(CAR, Material.PLAIN, (0.07, 0.07, 0.08), WHEEL, (x + dx, 0, z + dz), (0.26, 0.66, 0.66))
            )
    return parts
