"""Makes the peers' environment: python -m benchmarks.peers.install FOLDER"""

import argparse
import subprocess
import venv
from importlib.metadata import version
from pathlib import Path

# pytorchyolo asks for torch below 1.13, and the others for much that training does not use.
WITHOUT_DEPENDENCIES = ("pytorchyolo==1.8.0", "yolov5==7.0.14", "roboflow==1.1.66")


def install(folder: Path) -> None:
    venv.create(folder, with_pip=True, symlinks=True)
    pip = [folder / "bin/python", "-m", "pip", "install", "--quiet"]
    same_torch = [f"{name}=={version(name)}" for name in ("torch", "torchvision")]
    subprocess.run([*pip, *same_torch, "-r", Path(__file__).with_name("requirements.txt")], check=True)
    subprocess.run([*pip, "--no-deps", *WITHOUT_DEPENDENCIES], check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    install(parser.parse_args().folder)
