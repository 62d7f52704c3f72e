# @package _global_
# Darknet's yolov3-voc.cfg. Give the ImageNet trunk as backbone.weights=darknet53.conv.74.
defaults:
  - override /data: voc07+12
  - override /model: yolov3
  - override /anchors: published
  - override /recipe: darknet
  - _self_

loss:
  ignore_iou: 0.5
model:
  darknet:
    schedule: {updates: 50200, milestones: [40000, 45000]}
