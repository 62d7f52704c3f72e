_target_: yolofw.models.backbones.darknet_tiny
