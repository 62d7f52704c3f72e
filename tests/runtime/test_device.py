"""Choosing a device and a precision on machines that the tests do not have."""

import pytest
import torch
from torch.torch_version import TorchVersion

from tests.pretend_cuda import CUDA, pretend_cuda
from yolofw.errors import InputError
from yolofw.runtime import terminal
from yolofw.runtime.device import choose_device, choose_precision, cudnn_settings
from yolofw.runtime.ranks import join_ranks


@pytest.mark.parametrize(
    ("name", "major", "precision"),
    [
        ("NVIDIA H100 80GB HBM3", 9, torch.bfloat16),
        ("Tesla T4", 7, torch.float16),
        ("NVIDIA GeForce RTX 2080 Ti", 7, torch.float16),
        ("NVIDIA GeForce GTX 1660 SUPER", 7, torch.float32),
        ("Quadro T2000", 7, torch.float32),
        ("NVIDIA T600 Laptop GPU", 7, torch.float32),
        ("NVIDIA GeForce GTX 1080", 6, torch.float32),
    ],
)
def test_sixteen_bits_only_on_cards_that_do_them_well(name, major, precision):
    with pretend_cuda(name=name, major=major):
        assert choose_precision("auto", CUDA) == precision


def test_a_card_that_cannot_run_a_kernel_is_passed_over_or_refused(monkeypatch, logged):
    def old_driver(*_, **__):
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 12020).\nA long trace")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", old_driver)
    assert choose_device("auto").type == "cpu" and "too old" in logged.text
    with pytest.raises(InputError, match=r"too old .*\nInstall a build"):
        choose_device("cuda")


def test_mps_trains_only_where_its_batch_norm_is_right(monkeypatch, logged):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.13.0"))
    assert choose_device("auto").type == "mps"
    assert choose_device("auto", training=True).type == "cpu" and "wrong gradients" in logged.text
    with pytest.raises(InputError, match="Upgrade PyTorch"):
        choose_device("mps", training=True)
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.14.1"))
    assert choose_device("auto", training=True).type == "mps"


@pytest.mark.parametrize("setting", [0, "cuda:0"])
def test_several_ranks_are_not_put_on_one_card(monkeypatch, setting):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    with pretend_cuda(), pytest.raises(InputError, match="CUDA_VISIBLE_DEVICES"), join_ranks(setting):
        pass


@pytest.mark.parametrize("users_choice", ["tf32", "ieee"])
def test_float32_is_exact_and_the_callers_settings_come_back(users_choice):
    cudnn = torch.backends.cudnn
    with cudnn_settings(autotune=False):  # undoes the next line
        cudnn.conv.fp32_precision = users_choice
        with cudnn_settings(autotune=True):
            assert cudnn.benchmark and cudnn.conv.fp32_precision != "tf32"
        assert not cudnn.benchmark and cudnn.conv.fp32_precision == users_choice
    assert cudnn.allow_tf32


@pytest.mark.parametrize(("platform", "line"), [("linux", "'resume=my run'"), ("win32", '"resume=my run"')])
def test_hints_suit_the_shell(monkeypatch, platform, line):
    monkeypatch.setattr(terminal.sys, "platform", platform)
    assert terminal.command_line("resume=my run") == line
