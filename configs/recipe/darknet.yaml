# @package _global_
# The optimiser, schedule and augmentation of the model's cfg. All published ones share the figures given here.
defaults:
  - fast
  - _self_

train:
  batch_size: ${oc.select:model.darknet.batch,64}
  accumulate: null
  mini_batch: ${model.darknet.mini_batch}
  optimizer: sgd
  lr: ${model.darknet.lr}
  momentum: ${oc.select:model.darknet.momentum,0.9}
  weight_decay: ${oc.select:model.darknet.decay,0.0005}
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
  hue: ${oc.select:model.darknet.hue,0.1}
  saturation: ${model.darknet.saturation}
  exposure: ${model.darknet.exposure}
  min_visible: 0
