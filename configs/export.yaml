defaults:
  - _self_
  - base

command: export
format: onnx
