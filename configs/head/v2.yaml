_target_: yolofw.models.heads.v2
softmax: true
