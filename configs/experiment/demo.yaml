# @package _global_
# Generated shapes: nothing to download, and about a minute on two cores.
defaults:
  - override /data: demo
  - _self_

input_size: 160
train:
  epochs: 10
