"""Infinite streams of training crops."""

from .base import MultiStreamDataset, Stream
from .encoded import EncodedStream
from .temporal import ClipStream, PairStream

__all__ = ["ClipStream", "EncodedStream", "MultiStreamDataset", "PairStream", "Stream"]
