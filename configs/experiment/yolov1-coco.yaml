# @package _global_
# The VOC recipe on COCO, for which the paper has no run. Give the ImageNet trunk as backbone.weights=FILE.
defaults:
  - override /data: coco2017
  - override /model: yolov1
  - override /recipe: darknet
  - _self_
