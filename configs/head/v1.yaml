_target_: yolofw.models.heads.v1
S: 7
B: 2
hidden: 4096
dropout: 0.5
softmax: false
