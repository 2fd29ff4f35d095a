"""Automatic mixed precision."""

import torch

_AUTOCAST_TAKES_DEVICE_TYPE = torch.__version__ >= "2.4"


def autocast(dtype: torch.dtype, device: torch.device) -> torch.autocast:
    """Return an autocast context for `dtype` on `device`. float32 disables an enclosing autocast."""
    device_type = "cuda" if device.type == "cuda" else "cpu"
    if dtype == torch.float32:
        return torch.autocast(device_type, enabled=False)
    return torch.autocast(device_type, dtype)


def is_autocast_enabled(device: torch.device) -> bool:
    """Return whether autocast is enabled for `device`, on any supported torch version."""
    if _AUTOCAST_TAKES_DEVICE_TYPE:
        return torch.is_autocast_enabled(device.type)
    return torch.is_autocast_cpu_enabled() if device.type == "cpu" else torch.is_autocast_enabled()
