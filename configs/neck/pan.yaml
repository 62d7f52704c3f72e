_target_: yolofw.models.necks.pan
widths: null # one for each level, coarsest first: [64, 64, 32], unless model=auto chooses others
refine: null # how many of the coarsest levels take a second look at their boxes: 2, unless model=auto chooses 3
