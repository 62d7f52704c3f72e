"""The largest input that is read. Each limit lies above real use, and docs/data.md lists them all."""

IMAGE_PIXELS = 170_000_000  # Pillow refuses to open 179 million
BOXES_PER_IMAGE = 100_000
CLASSES = 100_000
NAME_CHARACTERS = 1_000  # of an image's id: the table pads each to the longest

JSON_BYTES = 8 << 30  # Objects365's training file has 6 GB
LABEL_BYTES = 64 << 20  # one image's XML or txt file
LIST_BYTES = 1 << 30  # a list of images
SETTINGS_BYTES = 1 << 20  # data.yaml, a .data file, a class list
YAML_ALIASES = 100

FILES = 10_000_000  # under the root
