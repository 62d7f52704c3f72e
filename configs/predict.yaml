defaults:
  - _self_
  - base

command: predict
source: null # an image, folder, glob, video or camera number
annotate: true # write the pictures with their boxes
labels: false # write YOLO txt labels
max_frames: null # stop after so many images or frames
runner: auto # for an .onnx file: onnxruntime or openvino
score_threshold: null # the model's own, else 0.25
nms_iou: 0.45
max_detections: 300
test_flip: false # true also looks at the mirrored image, and all at both upside down too
test_scales: [1] # the multiples of the input size to look at
