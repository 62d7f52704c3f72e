"""Models as files: checkpoints, Darknet and ONNX."""
