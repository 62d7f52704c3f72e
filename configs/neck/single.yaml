_target_: yolofw.models.necks.single
filters: 512
