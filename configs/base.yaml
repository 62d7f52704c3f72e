# The keys that every command has. docs/configuration.md describes them all.
defaults:
  - _self_
  - data: auto
  - model: yolov3-tiny
  - recipe: fast
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

output: null # a new dated folder under runs/
seed: 0
device: auto
precision: auto
input_size: null # a side or [width, height]; null is the model's own
resize: null # letterbox or stretch; null is the model's own
weights: null
cfg: null
names: null

backbone:
  weights: null # a Darknet partial file, a yolofw checkpoint, or a timm model's file

anchors:
  source: auto
  k: null
  file: null
  distance: iou
  refine: true
  published: null

loss: # null keeps the value of the preset, for the version of the model's head
  _target_: yolofw.losses.yolo.YoloLoss
  version: null
  preset: published
  coord_weight: null
  object_weight: null
  no_object_weight: null
  class_weight: null
  confidence: null
  confidence_iou: null
  ignore_iou: null
  size_weighting: null
  prior_images: null
  match: null
  entropy: null
  box: null
  extra_anchor_iou: null
  neighbours: null
  label_smoothing: null

hydra: # the commands choose and guard their own folders
  run:
    dir: .
  output_subdir: null
  sweep:
    dir: runs/${now:%Y-%m-%d_%H-%M-%S}_sweep # --multirun replaces it with a folder that it has claimed
    subdir: ${hydra.job.num}
