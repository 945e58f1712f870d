"""Execution of a model's ONNX graph on the CPU or a GPU."""
