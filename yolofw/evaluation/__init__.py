"""VOC and COCO scoring."""
