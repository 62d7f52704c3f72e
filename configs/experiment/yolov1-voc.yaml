# @package _global_
# The paper's VOC run. Give the ImageNet trunk as backbone.weights=FILE.
defaults:
  - override /data: voc07+12
  - override /model: yolov1
  - override /recipe: darknet
  - _self_
