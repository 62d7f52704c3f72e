defaults:
  - coco
  - _self_

standard: coco2017
train: train2017
val: val2017
