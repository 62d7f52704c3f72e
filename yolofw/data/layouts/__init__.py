"""Recognising and reading VOC, COCO and YOLO folders as labelling tools write them."""
