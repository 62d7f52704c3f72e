# @package _global_
# The paper's COCO run. Give the ImageNet trunk as backbone.weights=darknet53.conv.74.
defaults:
  - override /data: coco2017
  - override /model: yolov3
  - override /anchors: published
  - override /recipe: darknet
  - _self_

augment:
  scale: [0.25, 2] # as Darknet zoomed when YOLOv3 was released
