"""Pretrained vision transformers (foundation models) as backbones."""

from .encoder import FoundationEncoder
from .sources import describe_encoder, get_default_encoder

__all__ = [
    "FoundationEncoder",
    "describe_encoder",
    "get_default_encoder",
]
