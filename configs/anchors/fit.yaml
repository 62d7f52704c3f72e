source: fit
