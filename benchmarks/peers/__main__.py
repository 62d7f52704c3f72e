"""Times yolofw and the peers side by side. benchmarks/peers/README.md gives the method."""

import argparse
import os
import statistics
import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from benchmarks.peers import datasets, process
from benchmarks.peers.job import Job
from yolofw.data.dataset import DataSettings, open_dataset
from yolofw.errors import InputError

PEERS = ("yolov5", "ultralytics", "pytorchyolo")
SAMPLE_BATCHES = 6


class Entry(NamedTuple):
    title: str
    driver: str
    overrides: tuple[str, ...] = ()


class Case(NamedTuple):
    task: str
    model: str
    data: str
    ours: tuple[Entry, ...]
    peers: tuple[str, ...]


OURS = Entry("yolofw", "yolofw")
TRAINERS = (OURS, Entry("yolofw, square batches", "yolofw", ("train.tight_batches=false",)))
PLAIN = Entry("plain float32 step", "plain")
RENDERED = Entry("yolofw, with the device's part", "rendered")
# The plain step does not depend on the data. The long cases leave the slower peers to --peers.
CASES = {
    "tiny-bccd": Case("train", "yolov3-tiny", "bccd", (*TRAINERS, PLAIN), PEERS),
    "tiny-voc": Case("train", "yolov3-tiny", "voc", TRAINERS, PEERS),
    "full-bccd": Case("train", "yolov3", "bccd", (*TRAINERS, PLAIN), PEERS[:2]),
    "full-voc": Case("train", "yolov3", "voc", TRAINERS, PEERS[:1]),
    "loader": Case("load", "yolov3-tiny", "voc", (OURS, RENDERED), PEERS),
    "eval": Case("evaluate", "yolov3-tiny", "voc", (OURS,), PEERS[:2]),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    add, cores = parser.add_argument, len(os.sched_getaffinity(0))
    add("--env", type=Path, required=True, help="made by: python -m benchmarks.peers.install FOLDER")
    add("--bccd", type=Path, help="the BCCD folder")
    add("--voc", type=Path, help="a VOCdevkit with train and val lists")
    add("--cases", nargs="+", choices=CASES, default=list(CASES))
    add("--peers", nargs="+", choices=PEERS, help="in place of each case's own")
    add("--weights", type=Path, help="a yolov3-tiny trained on VOC, for yolofw's eval; else an untrained one")
    add("--size", type=int, default=416)
    add("--batch-size", type=int, default=16)
    add("--seconds", type=float, default=6, help="of timed steps in each run, after one to warm up")
    add("--repeats", type=int, default=1, help="runs of each program, taken in turn")
    add("--threads", type=int, default=cores)
    add("--workers", type=int, default=cores // 4, help="of the peers' loaders")
    add("--val-images", type=int, help="score only so many")
    options = parser.parse_args()
    if not (options.env / "bin/python").exists():
        parser.error(f"Make the environment first: python -m benchmarks.peers.install {options.env}")
    for name in options.cases:
        if not getattr(options, CASES[name].data):
            parser.error(f"The case {name} needs --{CASES[name].data}.")
    return options


def prepare(case: Case, options: argparse.Namespace, folder: Path) -> tuple[Job, int]:
    """Writes the case's data. Returns its job, and how many images each timing covers."""
    dataset = open_dataset(DataSettings(root=str(getattr(options, case.data))))
    train = datasets.of_commonest_size(dataset.train(), SAMPLE_BATCHES * options.batch_size)
    if len(train) % options.batch_size:
        raise InputError(f"{dataset.root} has only {len(train)} images of one size: lower --batch-size.")
    val = dataset.val()
    images = options.val_images if case.task == "evaluate" else options.batch_size
    val = val.select_images(list(range(len(val)))[:images])
    datasets.write_copy(folder, train, val)
    settings = {key: getattr(options, key) for key in ("size", "batch_size", "threads", "workers", "seconds")}
    if case.task == "load":
        settings |= {"threads": 1, "workers": 0, "seconds": options.seconds / 3}
    job = Job(case.task, case.model, str(folder), len(train.classes), **settings)
    return job, len(val) if case.task == "evaluate" else options.batch_size


def measure(entry: Entry, job: Job, options: argparse.Namespace, folder: Path) -> process.Measured:
    python = options.env.absolute() / "bin/python" if entry.driver in PEERS else Path(sys.executable)
    job = replace(job, overrides=entry.overrides)
    if (entry.driver, job.task) == ("pytorchyolo", "train"):
        process.run(Path(sys.executable), "parts", replace(job, task="write_cfg"), folder)
    if job.task == "evaluate":
        for stale in Path(job.data).glob("labels/*.cache"):  # every program starts from the label files
            stale.unlink()
        if entry is OURS and options.weights:
            job = replace(job, overrides=(f"weights={options.weights.absolute()}",))
        else:
            process.run(python, entry.driver, replace(job, task="make_checkpoint"), folder)
    return process.run(python, entry.driver, job, folder)


def run_case(name: str, options: argparse.Namespace, scratch: Path) -> bool:
    """Prints the case's table, and returns whether every program ran."""
    case = CASES[name]
    job, images = prepare(case, options, scratch / f"{name}-data")
    entries = [*case.ours, *(Entry(peer, peer) for peer in options.peers or case.peers)]
    runs: dict[Entry, list[process.Measured]] = {}
    for repeat in range(options.repeats):
        for number, entry in enumerate(entries):
            try:
                measured = measure(entry, job, options, scratch / f"{name}-{repeat}-{number}")
                runs.setdefault(entry, []).append(measured)
            except process.FailedError as error:
                print(error, file=sys.stderr)
    print(f"\n{name}: {case.model} at {job.size}, {images} images a timing, {job.threads} threads")
    print_rows(runs, images)
    return sum(map(len, runs.values())) == len(entries) * options.repeats


def print_rows(runs: dict[Entry, list[process.Measured]], images: int) -> None:
    timings = {entry: [each for run in own for each in run.seconds] for entry, own in runs.items()}
    medians = {entry: statistics.median(seconds) for entry, seconds in timings.items()}
    best_peer = min((median for entry, median in medians.items() if entry.driver in PEERS), default=None)
    print(f"{'':<32}{'median s':>10}{'timings':>9}{'images/s':>10}{'x best peer':>13}{'peak GB':>9}")
    for entry, median in medians.items():
        ratio = f"{best_peer / median:.2f}" if best_peer else "-"
        peak = max(run.peak_bytes for run in runs[entry]) / 1e9
        figures = f"{median:10.4f}{len(timings[entry]):9}{images / median:10.2f}{ratio:>13}{peak:9.2f}"
        print(f"{entry.title:<32}{figures}", flush=True)


def main() -> int:
    options = parse_arguments()
    with process.scratch_folder() as scratch:
        try:
            complete = [run_case(name, options, scratch) for name in dict.fromkeys(options.cases)]
        except InputError as error:
            print(error, file=sys.stderr)
            return error.exit_status
    return 0 if all(complete) else 1


if __name__ == "__main__":
    sys.exit(main())
