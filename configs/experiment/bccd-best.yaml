# @package _global_
# Microscope images, in ten minutes on a CPU. Give data.root.
defaults:
  - override /backbone: timm
  - override /neck: lite
  - override /loss: improved
  - _self_

backbone:
  name: resnet18
neck:
  widths: [128, 64, 48]
anchors:
  k: 3
train:
  time: 10m
  val_every: 5
augment:
  transforms: [{name: VerticalFlip}] # cells have no up or down
