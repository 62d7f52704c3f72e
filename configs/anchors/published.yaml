source: published # the paper's, or a loaded model's own
