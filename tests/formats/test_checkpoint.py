import os
import pickle
from pathlib import Path

import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.formats.samples import TOYS, assert_same_weights, toy
from yolofw.errors import InputError
from yolofw.formats.checkpoint import load_checkpoint, save_checkpoint
from yolofw.formats.container import read_container, write_container
from yolofw.models import specs


@pytest.fixture
def saved(tmp_path):
    network, path = toy("v3_spp"), tmp_path / "model.safetensors"
    save_checkpoint(path, network.spec, network.state_dict())
    return path


@pytest.mark.parametrize("name", TOYS)
def test_round_trip_draws_no_random_numbers(name, tmp_path):
    network = toy(name).to(memory_format=torch.channels_last)
    save_checkpoint(tmp_path / "a.safetensors", network.spec, network.state_dict())
    before = torch.get_rng_state()
    assert_same_weights(load_checkpoint(tmp_path / "a.safetensors"), network)
    assert torch.equal(torch.get_rng_state(), before)


@given(
    st.dictionaries(
        st.text(min_size=1, max_size=5),
        st.tuples(
            st.lists(st.integers(0, 3), max_size=3),
            st.sampled_from([torch.float32, torch.float64, torch.bfloat16, torch.int64, torch.uint8, torch.bool]),
        ),
        max_size=5,
    )
)
def test_container_keeps_any_tensors(tmp_path, layouts):
    tensors = {name: (torch.rand(shape) * 9).to(dtype) for name, (shape, dtype) in layouts.items()}
    write_container(tmp_path / "a", "state", 2, tensors, {"step": 3})
    found, document = read_container(tmp_path / "a", "state", 2, dict[str, int])
    assert document == {"step": 3}
    torch.testing.assert_close(found, tensors, rtol=0, atol=0)


@pytest.mark.parametrize("share", [0, 0.0001, 0.05, 0.999])
def test_truncated(saved, share):
    os.truncate(saved, int(saved.stat().st_size * share))
    with pytest.raises(InputError, match="cut short"):
        load_checkpoint(saved)


class _Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("writer", ["torch", "old torch", "pickle"])
def test_renamed_pickle_is_refused_and_not_run(saved, writer):
    content = _Touches(saved.with_name("ran"))
    if writer == "pickle":
        saved.write_bytes(pickle.dumps(content))
    else:
        torch.save(content, saved, _use_new_zipfile_serialization=writer == "torch")
    with pytest.raises(InputError, match="is a pickle"):
        load_checkpoint(saved)
    assert not content.path.exists()


@pytest.mark.parametrize(
    ("kind", "version", "message"),
    [
        ("model", 3, "newer yolofw"),
        ("run state", 1, "is a yolofw run state"),
        ("model", 1, "damaged description"),
    ],
)
def test_other_containers(saved, kind, version, message):
    write_container(saved, kind, version, {}, {"later": "field"})
    with pytest.raises(InputError, match=message):
        load_checkpoint(saved)


def test_foreign_and_missing_files(saved):
    with pytest.raises(InputError, match=r"Did you mean model\.safetensors"):
        load_checkpoint(saved.with_name("modle.safetensors"))
    safetensors.torch.save_file({"weight": torch.ones(1)}, saved)
    with pytest.raises(InputError, match="not written by yolofw"):
        load_checkpoint(saved)


@pytest.mark.parametrize(("filters", "message"), [(5, r"layers\.0\.linear\.weight"), (10**11, "the limit is")])
def test_spec_that_its_tensors_do_not_fit(saved, filters, message):
    network = toy("v3_spp")
    layers = (specs.Conv(filters, 3, 2, 1), *network.spec.layers[1:])
    save_checkpoint(saved, replace(network.spec, layers=layers), network.state_dict())
    with pytest.raises(InputError, match=message):
        load_checkpoint(saved)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's always-full device")
def test_full_disk_keeps_the_earlier_file(saved):
    saved.with_name(f".{saved.name}.new.partial").symlink_to("/dev/full")
    other = toy("v2_reorg")
    with pytest.raises(OSError, match="No space"):
        save_checkpoint(saved, other.spec, other.state_dict())
    assert_same_weights(load_checkpoint(saved), toy("v3_spp"))
