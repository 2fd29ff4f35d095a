"""Conversion of PQ and HLG video frames with BT.2020 primaries to SDR with BT.709 primaries."""

from functools import cache

import cv2
import numpy as np

# Transfer characteristics, as ITU-T H.273 numbers them.
PQ_TRANSFER = 16
HLG_TRANSFER = 18
HDR_TRANSFERS = (PQ_TRANSFER, HLG_TRANSFER)

PQ_REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408
HLG_REFERENCE_WHITE_SIGNAL = 0.75
HLG_SYSTEM_GAMMA = 1.2  # of a 1000-nit display
SDR_GAMMA = 2.4  # ITU-R BT.1886
KNEE = 0.5  # the linear light, relative to reference white, above which highlights are compressed
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
_UINT16_MAX = 2**16 - 1


def _decode_pq(signal: np.ndarray) -> np.ndarray:
    """Return the display light of a PQ signal (SMPTE ST 2084), relative to reference white."""
    power = signal ** (1 / 78.84375)
    ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
    return 10000 * ratio ** (1 / 0.1593017578125) / PQ_REFERENCE_WHITE_NITS


def _decode_hlg(signal: np.ndarray) -> np.ndarray:
    """Return the display light of an HLG signal (ITU-R BT.2100), relative to reference white."""

    def compute_scene_light(values: np.ndarray) -> np.ndarray:
        highlights = (np.exp((values - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(values <= 0.5, values**2 / 3, highlights)

    white = compute_scene_light(np.array(HLG_REFERENCE_WHITE_SIGNAL))
    return (compute_scene_light(signal) / white) ** HLG_SYSTEM_GAMMA


@cache
def _build_lookup_tables(transfer: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the tables from a 16-bit HDR signal to 16-bit linear SDR light, and from that to 8 bits."""
    ramp = np.linspace(0, 1, _UINT16_MAX + 1)
    light = _decode_pq(ramp) if transfer == PQ_TRANSFER else _decode_hlg(ramp)
    highlights = KNEE + (1 - KNEE) * np.tanh((light - KNEE) / (1 - KNEE))
    light = np.where(light > KNEE, highlights, light)
    linear_table = np.rint(_UINT16_MAX * light).astype(np.uint16)
    gamma_table = np.rint(255 * ramp ** (1 / SDR_GAMMA)).astype(np.uint8)
    return linear_table, gamma_table


def tone_map_to_sdr(signal: np.ndarray, transfer: int, has_bt2020_primaries: bool) -> np.ndarray:
    """Convert (H, W, 3) uint16 RGB with one of `HDR_TRANSFERS` to uint8, with reference white near white."""
    linear_table, gamma_table = _build_lookup_tables(transfer)
    light = linear_table[signal]
    if has_bt2020_primaries:
        light = cv2.transform(light, _BT2020_TO_BT709)  # saturates, which clips out-of-gamut colours
    return gamma_table[light]
