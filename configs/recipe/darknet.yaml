# @package _global_
# The optimiser, schedule and augmentation of the model's published cfg.
defaults:
  - fast
  - _self_

train:
  batch_size: 64
  accumulate: ${model.darknet.subdivisions}
  optimizer: sgd
  lr: ${model.darknet.lr}
  weight_decay: 0.0005
  schedule: ${model.darknet.schedule}
  clip: null
  ema: false
  bn_momentum: 0.01
  prior_bias: false
  backbone_lr: 1
  multi_scale: ${model.darknet.multi_scale}
  tight_batches: false

augment:
  geometry: ${model.darknet.geometry}
  scale: [1, 1]
  shift: 0
  jitter: ${model.darknet.jitter}
  mosaic: 0
  plain_ending: 0
  colour_space: hsv
  hue: 0.1
  saturation: ${model.darknet.gain}
  exposure: ${model.darknet.gain}
  min_visible: 0
