"""Times yolofw and other YOLO trainers side by side, on the CPU."""
