"""Choosing where, and in which precision, to compute."""

import torch

from yolofw.errors import InputError

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def choose_device(setting: str | int = "auto", local_rank: int = 0) -> torch.device:
    """`auto` is CUDA, then MPS, then the CPU. A number is that CUDA device."""
    name = str(setting).lower()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    kind, _, number = f"cuda:{name}".partition(":") if name.isdigit() else name.partition(":")
    if kind == "cpu" or (kind == "mps" and torch.backends.mps.is_available()):
        return torch.device(kind)
    if kind == "cuda" and (not number or number.isdigit()):
        index = int(number or local_rank)
        if index < torch.cuda.device_count():
            return torch.device(kind, index)
    raise InputError(
        f"device={setting} is not available: PyTorch sees {torch.cuda.device_count()} CUDA devices here. "
        "The choices are auto, cpu, cuda, cuda:N and mps; for several GPUs, start yolofw with torchrun."
    )


def choose_precision(setting: str, device: torch.device) -> torch.dtype:
    """`auto` is 16 bits only where the hardware computes in them: emulation is slower than float32."""
    if setting != "auto":
        if setting not in PRECISIONS:
            raise InputError(f"precision={setting} is not one of auto, {', '.join(PRECISIONS)}.")
        return PRECISIONS[setting]
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        return torch.bfloat16 if major >= 8 else torch.float16 if major == 7 else torch.float32
    return torch.bfloat16 if device.type == "cpu" and cpu_has_bf16() else torch.float32


def cpu_has_bf16() -> bool:
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def precision_name(precision: torch.dtype) -> str:
    return next(name for name, dtype in PRECISIONS.items() if dtype == precision)


def autocast(device: torch.device, precision: torch.dtype) -> torch.autocast:
    enabled = precision != torch.float32
    return torch.autocast(device.type, precision if enabled else None, enabled=enabled, cache_enabled=False)
