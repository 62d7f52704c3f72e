"""The training loop, its optimiser, schedule and resumable state."""
