defaults:
  - _self_
  - base

command: train
resume: null
metric: null
scorer: hotcoco
score_threshold: 0.001
nms_iou: 0.45
max_detections: null # 100, or more if an image has more objects than that
test_flip: false # true also looks at the mirrored image, and all at both upside down too
test_scales: [1] # the multiples of the input size to look at
