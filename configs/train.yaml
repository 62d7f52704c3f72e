defaults:
  - _self_
  - base

command: train
resume: null
metric: null
scorer: hotcoco
score_threshold: 0.001
nms_iou: 0.45
max_detections: 100
