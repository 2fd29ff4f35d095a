"""Label overlays and image grids."""
