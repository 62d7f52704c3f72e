_target_: yolofw.models.necks.pyramid
widths: [512, 256, 128]
repeats: 2
spp: true
