"""Runs a command, and prints its resident memory over each tenth of its life.

python -m benchmarks.memory yolofw train experiment=demo train.epochs=null train.steps=5000 train.multi_scale=true
"""

import contextlib
import subprocess
import sys
import time

import numpy as np
import psutil


def main():
    process = psutil.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
    samples = []
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            samples.append(process.memory_info().rss / 1e6)
        time.sleep(0.1)
    print("Peak MB by tenth:", *(f"{part.max():.0f}" for part in np.array_split(np.array(samples), 10)))
    sys.exit(process.returncode)


if __name__ == "__main__":
    main()
