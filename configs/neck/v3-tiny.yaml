_target_: yolofw.models.necks.pyramid_tiny
