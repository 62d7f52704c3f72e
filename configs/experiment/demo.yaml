# @package _global_
# Generated shapes: nothing to download, and under a minute on two cores.
defaults:
  - override /data: demo
  - _self_

input_size: 128
train:
  epochs: 10
