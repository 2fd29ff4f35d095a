"""Label propagation, pseudo-label fusion, confidence thresholds and frame selection."""
