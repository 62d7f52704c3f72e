preset: published # of the model's own version, with whatever its Darknet cfg states
