"""Segmentation metrics, evaluation on a domain, and reports."""

from .metrics import BoundaryFScore, RoadScores, SegmentationScores, TemporalConsistencyScore
from .reports.tables import Report
from .scores import Scores, compute_scores

__all__ = [
    "BoundaryFScore",
    "Report",
    "RoadScores",
    "Scores",
    "SegmentationScores",
    "TemporalConsistencyScore",
    "compute_scores",
]
