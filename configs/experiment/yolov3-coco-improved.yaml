# @package _global_
# What measures best on small sets, at full size, for a GPU.
defaults:
  - override /data: coco2017
  - override /model: yolov3
  - override /backbone: timm
  - override /neck: v3
  - override /head: v3
  - override /loss: improved
  - _self_

input_size: 416
resize: letterbox
backbone:
  name: resnet50
train:
  epochs: 100
  batch_size: 64
  multi_scale: true
