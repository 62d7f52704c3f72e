# @package _global_
# What measures best on small sets, at full size, for a GPU.
defaults:
  - override /data: voc07+12
  - override /model: yolov1
  - override /backbone: timm
  - override /neck: lite
  - override /head: v1-conv
  - override /loss: improved
  - _self_

input_size: 416
resize: letterbox
backbone:
  name: resnet50
train:
  epochs: 60
  batch_size: 64
  multi_scale: true
