"""Illumination, haze and camera artefacts, which make up the domain shift between the two looks."""

import math
from dataclasses import dataclass
from random import Random

import cv2
import numpy as np

from .materials import compute_albedo, sample_noise
from .raycast import Camera, Hits
from .street import Street

LOOKS = ("simulated", "dusk")


@dataclass(frozen=True)
class Lighting:
    """The appearance parameters of one scene. Colours are RGB."""

    sun: np.ndarray  # (3,) unit vector towards the sun
    gain: np.ndarray  # (3, 1) exposure of surfaces, with the colour cast
    zenith: np.ndarray  # (3, 1)
    horizon: np.ndarray  # (3, 1), also the colour of the haze
    saturation: float
    grain: float
    clouds: float
    haze_per_metre: float
    blur_sigma: float  # pixels
    vignette: float
    noise_sigma: float


def sample_lighting(seed: int, look: str) -> Lighting:
    """Return the lighting. Dusk ranges from afternoon to near dark, so self-training has easy scenes."""
    rng = Random(f"light {seed}")
    azimuth = rng.uniform(0, math.tau)
    exposure = rng.uniform(0.95, 1.1)
    darkness = rng.uniform(0.2, 1.0)
    warmth = rng.random()
    if look == "simulated":
        darkness = 0.0

    def blend_colours(day: tuple[float, ...], cool: tuple[float, ...], warm: tuple[float, ...]) -> np.ndarray:
        dusk_colour = (1 - warmth) * np.array(cool) + warmth * np.array(warm)
        return ((1 - darkness) * np.array(day) + darkness * dusk_colour).astype(np.float32)[:, None]

    elevation = 0.9 - 0.5 * darkness
    horizontal_length = math.cos(elevation)
    return Lighting(
        sun=np.array(
            [
                horizontal_length * math.sin(azimuth),
                -math.sin(elevation),
                horizontal_length * math.cos(azimuth),
            ],
            np.float32,
        ),
        gain=exposure * blend_colours((1, 1, 1), (0.33, 0.36, 0.54), (0.54, 0.37, 0.36)),
        zenith=blend_colours((0.30, 0.56, 0.96), (0.15, 0.20, 0.42), (0.28, 0.23, 0.42)),
        horizon=blend_colours((0.70, 0.85, 1.0), (0.46, 0.42, 0.58), (0.80, 0.50, 0.38)),
        saturation=1 - 0.35 * darkness,
        grain=0.04 + 0.16 * math.sqrt(darkness),
        clouds=0.16 * darkness,
        haze_per_metre=0.007 * darkness,
        blur_sigma=0.65 * math.sqrt(darkness),
        vignette=0.35 * darkness,
        noise_sigma=0.018 * darkness,
    )


def compute_radiance(street: Street, hits: Hits, camera: Camera, lighting: Lighting) -> np.ndarray:
    """Return the (3, H, W) RGB radiance. Shading is diffuse, so it does not depend on the viewpoint."""
    colour = compute_albedo(street, hits, camera.focal, lighting.grain)
    grey = colour.mean(axis=0)
    colour = grey + lighting.saturation * (colour - grey)
    colour *= lighting.gain * (0.8 + 0.26 * (lighting.sun[:, None] * hits.normal).sum(axis=0))
    colour += (0.8 * lighting.horizon - colour) * (1 - np.exp(-lighting.haze_per_metre * hits.depth))

    rays = camera.compute_rays()
    x, y, z = rays.reshape(3, -1)
    ray_slope = np.abs(y) / np.sqrt(x * x + z * z)
    image = lighting.horizon + (lighting.zenith - lighting.horizon) * np.minimum(ray_slope * 2.8, 1)
    image *= 1 + lighting.clouds * sample_noise(6 * x / z, 28 * ray_slope)
    for channel, values in zip(image, colour, strict=True):
        channel[hits.pixel] = values
    return image.reshape(rays.shape)


def simulate_camera(radiance: np.ndarray, lighting: Lighting, rng: np.random.Generator) -> np.ndarray:
    """Return the (H, W, 3) uint8 image of a (3, H, W) radiance, with blur, vignetting and sensor noise."""
    _, height, width = radiance.shape
    if lighting.blur_sigma:
        radiance = np.stack([cv2.GaussianBlur(channel, (3, 3), lighting.blur_sigma) for channel in radiance])
    x = np.linspace(-1, 1, width, dtype=np.float32)
    y = np.linspace(-1, 1, height, dtype=np.float32)
    radiance = radiance * (1 - lighting.vignette * (0.7 * x**2 + 0.3 * y[:, None] ** 2))
    if lighting.noise_sigma:
        radiance += lighting.noise_sigma * rng.standard_normal(radiance.shape, np.float32)
    return cv2.merge(list(np.rint(np.clip(radiance, 0, 1) * 255).astype(np.uint8)))
