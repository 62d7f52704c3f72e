preset: improved
