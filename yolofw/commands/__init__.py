"""One module per command. With `cli`, the only code that knows Hydra."""
