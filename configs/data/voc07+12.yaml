# The papers' "07+12": trained on both years' trainval, scored on the 2007 test set.
defaults:
  - voc
  - _self_

standard: voc07+12
train: [2007/trainval, 2012/trainval]
val: 2007/test
