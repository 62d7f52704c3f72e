_target_: yolofw.models.necks.v1
