defaults:
  - _self_
  - base

command: anchors
