"""The machine: devices, precision, ranks, files and the terminal."""
