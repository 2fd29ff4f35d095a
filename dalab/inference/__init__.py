"""Predictors, model loading, ONNX runtimes and keyframe schedulers."""
