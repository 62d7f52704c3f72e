"""Times one CPU training alone, and two at once on the same cores.

    python -m benchmarks.sharing [--rounds 2] [key=value ...]

The keys go to `yolofw train`. GOMP_SPINCOUNT=300000 in the environment gives OpenMP's own way of waiting.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

USUAL = ["experiment=demo", "device=cpu", "train.epochs=null", "train.steps=40", "train.val_every=1000"]


def images_per_second(count, keys):
    """The sum over `count` runs that start together."""
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, str(number)) for number in range(count)]
        commands = ([sys.executable, "-m", "yolofw", "train", *USUAL, *keys, f"output={each}"] for each in folders)
        for process in [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]:
            process.wait()
        return sum(json.loads((folder / "result.json").read_bytes())["images_per_second"] for folder in folders)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    alone, together = (
        statistics.median(images_per_second(count, arguments.overrides) for _ in range(arguments.rounds))
        for count in (1, 2)
    )
    print(f"alone {alone:.1f} images/s; two at once {together:.1f} between them, which is {together / alone:.0%}")


if __name__ == "__main__":
    main()
