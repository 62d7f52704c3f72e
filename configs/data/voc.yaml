defaults:
  - auto
  - _self_

format: voc
