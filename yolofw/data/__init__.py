"""Data sets: readers, images, batches and augmentation."""
