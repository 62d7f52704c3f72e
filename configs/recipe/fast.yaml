# @package _global_
# null is chosen from the model, the size of the data set and the length of the run: see docs/training.md.
train:
  epochs: null
  steps: null
  time: null
  patience: null
  batch_size: null
  accumulate: null
  mini_batch: null
  optimizer: muon
  lr: null
  momentum: 0.9
  weight_decay: 0.05
  schedule: null # warm-up and cosine decay
  warmup: 0.1
  clip: 10
  ema: true
  bn_momentum: 0.1
  prior_bias: true
  backbone_lr: null
  freeze_backbone: false
  freeze_bn: false
  multi_scale: false
  tight_batches: null
  val_every: null
  save_every: 3m
  workers: null
  cache_gb: null
  sync_bn: false
  compile: null
  cuda_graphs: null

augment:
  geometry: letterbox
  scale: null
  shift: null
  jitter: 0.0
  flip: 0.5
  mosaic: null
  mixup: 0.0
  plain_ending: 0.15
  colour_space: linear
  hue: 0.015
  saturation: 1.3
  exposure: 1.3
  min_visible: null
  transforms: []
