defaults:
  - auto
  - _self_

generate: shapes
