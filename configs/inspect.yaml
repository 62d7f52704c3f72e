defaults:
  - _self_
  - base

command: inspect
