"""Data sets as they are downloaded, and the streams of crops that training draws from them."""

from .class_uniform import ClassUniformDataset
from .depth_transforms import DepthMixTransform, LoadDepth, PackRGBDInputs
from .preparation import prepare_datasets
from .road_scenes import RoadScenes
from .sampling import ClassUniformSampling, ImportanceSampling, RareClassSampling
from .streams.base import MultiStreamDataset, Stream
from .streams.encoded import EncodedStream

__all__ = [
    "ClassUniformDataset",
    "ClassUniformSampling",
    "DepthMixTransform",
    "EncodedStream",
    "ImportanceSampling",
    "LoadDepth",
    "MultiStreamDataset",
    "PackRGBDInputs",
    "RareClassSampling",
    "RoadScenes",
    "Stream",
    "prepare_datasets",
]
