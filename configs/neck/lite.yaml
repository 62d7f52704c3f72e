# A thin pyramid for a pretrained backbone, which has already done most of the work.
_target_: yolofw.models.necks.lite
widths: [256, 128]
