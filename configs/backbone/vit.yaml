_target_: yolofw.models.backbones.vit
name: vit_small_patch14_dinov2.lvd142m # DINOv2-S, under the Apache 2.0 licence
pretrained: true # downloads the weights once, unless backbone.weights names a file
blocks: null # those at two thirds, five sixths and the whole of its depth
width: 64
score_width: 128
attention: 2
score_attention: 1
dropout: 0.5
