"""Export of Keras models as ONNX graphs."""
