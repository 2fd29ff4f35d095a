"""Necks, registered in MMSegmentation's `MODELS`."""

from .attention_neck import AttentionNeck
from .memory_attention_neck import MemoryAttentionNeck
from .recurrent_neck import RecurrentNeck

__all__ = ["AttentionNeck", "MemoryAttentionNeck", "RecurrentNeck"]
