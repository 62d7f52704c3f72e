# A light pyramid for a pretrained backbone, which has already done most of the work.
_target_: yolofw.models.necks.pyramid
widths: [256, 128]
repeats: 0
spp: false
