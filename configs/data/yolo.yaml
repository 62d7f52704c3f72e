defaults:
  - auto
  - _self_

format: yolo
