_target_: yolofw.models.heads.v1_conv
S: null # the neck's own grid
B: 2
softmax: false
