"""Darknet's .weights files: a header, then float32 arrays in layer order with no names or sizes."""

import struct
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from yolofw.errors import InputError
from yolofw.formats.darknet_cfg import read_cfg
from yolofw.formats.metadata import require_file
from yolofw.models import specs
from yolofw.models.network import Network
from yolofw.runtime.files import atomic_path

_TRANSPOSE_FLAG = 1000


class Header(NamedTuple):
    version: tuple[int, int, int]
    seen: int
    size: int  # in bytes

    @property
    def transposed(self) -> bool:
        """Whether connected layers store their weights as (inputs, outputs)."""
        return max(self.version[:2]) > _TRANSPOSE_FLAG


def read_header(path: Path) -> Header:
    require_file(path, "weights file")
    with path.open("rb") as file:
        start = file.read(20)
    if len(start) == 20:
        major, minor, revision = version = struct.unpack_from("<3i", start)
        if all(0 <= part < 10 * _TRANSPOSE_FLAG for part in version):
            size = 20 if major * 10 + minor >= 2 and max(major, minor) < _TRANSPOSE_FLAG else 16
            return Header((major, minor, revision), int.from_bytes(start[12:size], "little"), size)
    raise InputError(
        f"{path} is not a Darknet weights file: it starts with {start!r}.\n"
        "yolofw reads Darknet's .weights, and its own .safetensors and .onnx."
    )


def load_weights(network: Network, path: Path, cfg: Path) -> None:
    """Fills every layer. Darknet checks no lengths; here the file must fit `cfg` to the byte."""
    ends = _layer_ends(network, read_header(path))
    surplus = path.stat().st_size - ends[-1]
    if surplus:
        fault = f"has {surplus:,} bytes too many" if surplus > 0 else f"lacks {-surplus:,} bytes"
        way_out = (
            "It holds only the first layers: train from it with backbone.weights=."
            if ends[-1] + surplus in ends
            else "It belongs to another cfg (check classes= and filters=), or its download broke off."
        )
        raise InputError(f"{path} {fault} for {cfg}, which needs {ends[-1]:,}.\n{way_out}")
    _fill(network, path, len(ends))


def load_partial(network: Network, path: Path | str) -> int:
    """Fills the leading layers and returns their number.

    `path` is a partial file such as darknet53.conv.74, which must end where a layer ends, or the whole
    weights of a network with the same backbone, which is checked against the cfg of the same stem.
    """
    path = Path(path)
    ends, size = _layer_ends(network, read_header(path)), path.stat().st_size
    if path.suffix.lower() == ".weights" and path.with_suffix(".cfg").is_file():
        count = _shared_backbone(network.spec, path.with_suffix(".cfg"))
        fits = size >= ends[count - 1]
    else:
        fits = size in ends
        count = ends.index(size) + 1 if fits else 0
    if not fits:
        layer = next((f"inside layer {index}" for index, end in enumerate(ends) if end > size), "after its end")
        raise InputError(
            f"{path} does not fit this network: the file ends {layer}.\n"
            "Choose the model that it was made for. Beside a whole .weights file, put its cfg."
        )
    _fill(network, path, count)
    return count


def write_weights(path: Path, network: Network) -> None:
    with atomic_path(path) as partial, partial.open("wb") as file:
        file.write(struct.pack("<3iQ", 0, 2, 0, network.spec.seen))
        for index in range(len(network.layers)):
            for array in _stored_arrays(network, index):
                file.write(np.ascontiguousarray(array.float().cpu().numpy(), "<f4").data)


def _stored_arrays(network: Network, index: int, *, transposed: bool = False) -> list[Tensor]:
    """Views of one layer's tensors, in the file's order."""
    layer, tensors = network.spec.layers[index], network.layers[index].state_dict()
    if not isinstance(layer, specs.Conv | specs.Connected | specs.Local):
        return []
    weight, bias = tensors["linear.weight"], tensors["norm.bias" if "norm.bias" in tensors else "linear.bias"]
    names = ("norm.weight", "norm.running_mean", "norm.running_var")
    norm = [tensors[name] for name in names if name in tensors]
    if isinstance(layer, specs.Connected):
        return [bias, weight.T if transposed else weight, *norm]
    return [bias, *norm, weight]


def _layer_ends(network: Network, header: Header) -> list[int]:
    """The byte at which each layer ends."""
    sizes = (sum(4 * array.numel() for array in _stored_arrays(network, i)) for i in range(len(network.layers)))
    return [header.size + end for end in accumulate(sizes)]


def _fill(network: Network, path: Path, layers: int) -> None:
    header = read_header(path)
    with path.open("rb") as file:
        file.seek(header.size)
        for index in range(layers):
            for array in _stored_arrays(network, index, transposed=header.transposed):
                values = np.fromfile(file, "<f4", array.numel())
                if not np.isfinite(values).all():
                    raise InputError(
                        f"{path} holds NaN or infinity in layer {index}: its training diverged, "
                        "or it is damaged.\nUse weights saved earlier."
                    )
                array.copy_(torch.from_numpy(values).view(array.shape))


def _shared_backbone(spec: specs.ModelSpec, cfg: Path) -> int:
    theirs = read_cfg(cfg).layers
    for index, layer in enumerate(spec.layers[: spec.backbone_layers]):
        if theirs[index : index + 1] != (layer,):
            raise InputError(f"{cfg} has another backbone than this model: they differ at layer {index}.")
    return spec.backbone_layers
