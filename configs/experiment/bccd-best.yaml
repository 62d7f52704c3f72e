# @package _global_
# Microscope images, within ten minutes on a CPU. Give data.root.
defaults:
  - override /backbone: timm
  - override /neck: lite
  - override /loss: improved
  - _self_

test_flip: all # cells have no up or down
test_scales: [0.85, 1, 1.15]
backbone:
  name: resnet18
neck:
  widths: [128, 64, 48]
anchors:
  k: 3
loss:
  coord_weight: 6
train:
  epochs: 36 # more learn which cells the labels happen to miss
  time: 10m
  val_every: 36 # twelve views make a validation slow
augment:
  transforms: [{name: VerticalFlip}]
  # Few cells that are tiny, or cut by the image's edge, are labelled, so augmentation must not make such objects.
  scale: [0.7, 1.4]
  min_visible: 0.6
  mosaic: 0.6
  plain_ending: 0.3
