defaults:
  - _self_
  - base

command: export
format: onnx # onnx, darknet or safetensors
nms: false # ONNX only: also give the final detections, under the three keys below
score_threshold: null # the model's own, else 0.25
nms_iou: 0.45
max_detections: 300
