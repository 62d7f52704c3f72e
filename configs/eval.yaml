defaults:
  - _self_
  - base

command: eval
detections: null # a COCO results file or a folder of comp4_det_*.txt, in place of weights
metric: null # coco, voc07 or voc12; null is PASCAL VOC's own for that data set, else coco
scorer: hotcoco # or pycocotools
runner: auto
score_threshold: 0.001
nms_iou: 0.45
max_detections: null # 100, or more if an image has more objects than that
test_flip: false # true also looks at the mirrored image, and all at both upside down too
test_scales: [1] # the multiples of the input size to look at
