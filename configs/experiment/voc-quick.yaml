# @package _global_
# A few thousand photographs on a CPU. Give data.root; head=v2 and head=v1-conv work too.
defaults:
  - override /backbone: timm
  - override /neck: lite
  - override /loss: improved
  - _self_

input_size: 320
backbone:
  name: resnet50
train:
  time: 30m
  freeze_backbone: 0.45 # up to stride 8: the slowest layers, and those with least to learn
  val_every: 3
