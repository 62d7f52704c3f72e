# @package _global_
# The paper's VOC run. Give the ImageNet trunk as backbone.weights=darknet19_448.conv.23.
defaults:
  - override /data: voc07+12
  - override /model: yolov2
  - override /anchors: published
  - override /recipe: darknet
  - _self_
