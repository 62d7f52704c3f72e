_target_: yolofw.models.necks.single
filters: 1024 # the published COCO model has 512
