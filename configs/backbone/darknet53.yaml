_target_: yolofw.models.backbones.darknet53
