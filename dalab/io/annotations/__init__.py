"""Readers for vector label formats: COCO JSON, LabelMe JSON, CVAT XML and YOLO polygons."""

from .discovery import read_annotations
from .rasterization import rasterize_frame
from .records import AnnotatedFrame, AnnotationSet

__all__ = ["AnnotatedFrame", "AnnotationSet", "rasterize_frame", "read_annotations"]
