# @package _global_
# The paper's COCO run. Give the ImageNet trunk as backbone.weights=darknet19_448.conv.23.
defaults:
  - override /data: coco2017
  - override /model: yolov2
  - override /anchors: published
  - override /recipe: darknet
  - _self_

input_size: 416
anchors:
  published: [[18.32736, 21.67632], [59.98272, 66.00096], [106.82976, 175.17888], [252.25024, 112.88896], [312.65664, 293.38496]]
model:
  darknet:
    schedule: {updates: 500200, milestones: [400000, 450000]}
