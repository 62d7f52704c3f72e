_target_: my_parts.small
width: 8
