defaults:
  - _self_
  - base

command: predict
source: null
runner: auto
score_threshold: null
nms_iou: 0.45
max_detections: 300
