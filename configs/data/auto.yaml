format: auto # recognised from the folder; data=voc, data=coco or data=yolo forces it
root: null # the data set's folder
annotations: null # a COCO file, a data.yaml, a .data file or a folder of XML files, where the root holds several
classes: null # a list of names or a file of them; by default the data's own
train: null # a split or a list of splits; by default train
val: null # by default val or valid, else a hold-out from the training images
holdout: 0.2 # the share that is held out
standard: null # the public set that download=true fetches
download: false
generate: null
