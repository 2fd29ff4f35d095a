"""ONNX export, int8 quantisation, parity checks and profiling."""
