"""One module for each program, with a function for each task. It runs in that program's environment."""
