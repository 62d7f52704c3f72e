defaults:
  - auto
  - _self_

format: coco
