_target_: yolofw.models.backbones.extraction
