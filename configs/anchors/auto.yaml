source: auto # fitted to the data, unless a loaded model's own still apply
