"""Train, score and run YOLOv1, v2 and v3."""
