format: auto # recognised from the folder; data=voc, data=coco or data=yolo forces it
root: null # the data set's folder
annotations: null # a COCO file, a data.yaml, a .data file or a folder of XML files, where the root holds several
classes: null # a list of names or a file of them; by default the data's own
train: null # a split or a list of splits; by default train
val: null # by default val or valid, else a hold-out from the training images
holdout: 0.2 # the share that is held out
split_seed: 0 # which images those are
unlabelled: null # background or skip, for images without a label file; by default a few are background
rescale_boxes: null # whether boxes follow an image that is not of its annotated size; by default the boxes tell
standard: null # the public set that download=true fetches
download: false
generate: null
