"""Procedural textures. They are functions of world coordinates, so they are consistent across frames."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from .raycast import Hits
from .street import KERB_X, LANE_WIDTH, Material, Street

_NOISE_PERIOD = 64
_NOISE_TILE = np.random.default_rng(0).uniform(-1, 1, (_NOISE_PERIOD, _NOISE_PERIOD)).astype(np.float32)
_GRAIN_STRENGTH = {
    Material.PLAIN: 0.5,
    Material.ASPHALT: 0.8,
    Material.PAVING: 0.7,
    Material.FACADE: 0.8,
    Material.FOLIAGE: 2.5,
    Material.CAR_BODY: 0.25,
    Material.CAR_CABIN: 0.25,
}


class Surface(NamedTuple):
    """The P visible points of one material."""

    colour: np.ndarray  # (3, P)
    point: np.ndarray  # (3, P)
    local: np.ndarray  # (3, P)
    normal: np.ndarray  # (3, P)
    # A pixel's footprint in metres across the street (x) and, at a grazing angle, along it (z). Patterns
    # are filtered by it to prevent aliasing.
    footprint_x: np.ndarray  # (P,)
    footprint_z: np.ndarray  # (P,)


def compute_albedo(street: Street, hits: Hits, focal: float, grain: float) -> np.ndarray:
    """Return the (3, P) RGB albedo of the hit points. `grain` is the contrast of the texture noise."""
    colour = street.colour.take(hits.solid, 1)
    material = street.material[hits.solid]
    footprint_x = hits.depth / focal
    x, y, z = hits.point
    absolute_normal = np.abs(hits.normal)
    # The ground passes about 1.5 m from the camera, and the walls about 9 m.
    footprint_z = footprint_x * (1 + hits.depth * (absolute_normal[1] / 1.5 + absolute_normal[0] / 9))
    for pattern_material, paint_surface in _PATTERNS.items():
        index = np.flatnonzero(material == pattern_material.value)
        fields = (colour, hits.point, hits.local, hits.normal, footprint_x, footprint_z)
        colour[:, index] = paint_surface(Surface(*(field.take(index, -1) for field in fields)))

    strength = np.zeros(max(Material) + 1, np.float32)
    strength[list(_GRAIN_STRENGTH)] = list(_GRAIN_STRENGTH.values())
    # A slanted projection, so that the noise varies in both directions on the ground and on every wall.
    u = x + 0.6 * z
    v = y + 0.5 * z
    fine_noise = sample_noise(u * 5, v * 5) * np.clip(1.3 - 3 * footprint_x - footprint_z, 0, 1)
    return colour * (
        1 + grain * strength.take(material) * (0.6 * sample_noise(u * 0.9, v * 0.9) + fine_noise)
    )


def sample_noise(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Return value noise in [-1, 1], with a cell size of 1, at the (P,) float32 coordinates `u` and `v`."""
    row_length = 1024  # cv2.remap refuses maps with a side of 32767 or more
    padding = (0, row_length - len(u) % row_length)
    u_map, v_map = (
        np.pad(axis - _NOISE_PERIOD * np.floor(axis / _NOISE_PERIOD), padding).reshape(-1, row_length)
        for axis in (u, v)
    )
    noise = cv2.remap(_NOISE_TILE, u_map, v_map, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    return noise.ravel()[: len(u)]


def _draw_band(offset: np.ndarray, width: float, blur: np.ndarray | float) -> np.ndarray:
    """Return the fraction that a band covers of a pixel, `blur` wide and `offset` from the band's centre."""
    overlap = np.minimum(offset + blur / 2, width / 2) - np.maximum(offset - blur / 2, -width / 2)
    return np.maximum(overlap, 0) / blur


def _draw_stripes(coordinate: np.ndarray, period: float, width: float, blur: np.ndarray) -> np.ndarray:
    """Return the coverage by bands at multiples of `period`. It fades to the mean for a large `blur`."""
    sharp = _draw_band(coordinate - period * np.rint(coordinate / period), width, blur)
    return sharp + (width / period - sharp) * np.minimum(blur / period, 1) ** 2


def _blend_colours(
    colour: np.ndarray, overlay_colour: tuple[float, float, float], alpha: np.ndarray
) -> np.ndarray:
    return colour + (np.array(overlay_colour, np.float32)[:, None] - colour) * alpha


def _paint_asphalt(surface: Surface) -> np.ndarray:
    x, _, z = surface.point
    dashes = _draw_band(x, 0.18, surface.footprint_x) * _draw_stripes(z, 6, 3, surface.footprint_z)
    edges = _draw_band(np.abs(x) - LANE_WIDTH, 0.12, surface.footprint_x * 2)
    crossings = _draw_stripes(z - 30, 70, 3, surface.footprint_z) * _draw_stripes(
        x, 1, 0.5, surface.footprint_x
    )
    return _blend_colours(surface.colour, (0.92, 0.92, 0.88), np.maximum(dashes + edges, crossings))


def _paint_paving(surface: Surface) -> np.ndarray:
    x, _, z = surface.point
    joints = np.maximum(
        _draw_stripes(x, 1, 0.06, surface.footprint_x * 2), _draw_stripes(z, 1, 0.06, surface.footprint_z)
    )
    kerb = _draw_band(np.abs(x) - KERB_X, 0.6, surface.footprint_x)
    return _blend_colours(surface.colour * (1 - 0.3 * joints), (0.8, 0.8, 0.79), kerb)


def _paint_facade(surface: Surface) -> np.ndarray:
    x, y, z = surface.point
    faces_street = np.abs(surface.normal[0]) > 0.5
    spacing = 0.8 + 0.5 * surface.colour[1]  # gives each building its own window spacing
    columns = _draw_stripes(np.where(faces_street, z, x) / spacing, 2.4, 1.25, surface.footprint_z)
    rows = _draw_stripes(y + 1.8, 3, 1.5, surface.footprint_x)
    clear_of_corner = np.abs(np.where(faces_street, surface.local[2], surface.local[0])) < 0.92
    ledges = _draw_stripes(y + 0.2, 3, 0.25, surface.footprint_x)
    windows = np.where(clear_of_corner, columns * rows, 0)
    return _blend_colours(surface.colour * (1 - 0.22 * ledges), (0.2, 0.28, 0.38), windows)


def _paint_car_body(surface: Surface) -> np.ndarray:
    local_x, local_y, local_z = surface.local
    on_end = np.abs(local_z) > 0.85
    lights = np.where(
        on_end, _draw_band(np.abs(local_x) - 0.62, 0.34, 0.1) * _draw_band(local_y + 0.2, 0.36, 0.1), 0
    )
    plate = np.where(on_end, _draw_band(local_x, 0.5, 0.1) * _draw_band(local_y - 0.2, 0.26, 0.1), 0)
    colour = _blend_colours(surface.colour, (0.12, 0.12, 0.13), _draw_band(local_y - 1, 1.0, 0.1))
    oncoming = surface.point[0] < 0
    colour = _blend_colours(colour, (1.0, 0.1, 0.06), np.where(oncoming, 0, lights))
    return _blend_colours(colour, (1.0, 0.98, 0.88), np.where(oncoming, lights, 0) + plate)


def _paint_car_cabin(surface: Surface) -> np.ndarray:
    local_x, local_y, local_z = surface.local
    glazed = np.maximum(_draw_band(local_x, 1.4, 0.08), _draw_band(np.abs(local_z) - 0.36, 0.6, 0.05))
    return _blend_colours(surface.colour, (0.1, 0.15, 0.21), glazed * _draw_band(local_y + 0.48, 0.66, 0.08))


_PATTERNS: dict[Material, Callable[[Surface], np.ndarray]] = {
    Material.ASPHALT: _paint_asphalt,
    Material.PAVING: _paint_paving,
    Material.FACADE: _paint_facade,
    Material.CAR_BODY: _paint_car_body,
    Material.CAR_CABIN: _paint_car_cabin,
}
