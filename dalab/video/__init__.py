"""Optical flow, scene cuts and tracks between frames."""
