defaults:
  - _self_
  - base

command: eval
detections: null
metric: null
scorer: hotcoco
runner: auto
score_threshold: 0.001
nms_iou: 0.45
max_detections: 100
