"""The losses of YOLOv1, v2 and v3."""
