"""Where half precision pays."""

import os
from contextlib import AbstractContextManager
from typing import Any

import torch

# oneDNN runs torch's convolutions. This variable keeps it from the processor's newer instructions.
_LIMIT_VARIABLE = "ONEDNN_MAX_CPU_ISA"
_LIMITS_WITH_BFLOAT16 = ("DEFAULT", "ALL", "BF16", "FP16", "AMX", "AVX10")


def has_fast_bfloat16(device: torch.device) -> bool:
    """True for a CPU with bfloat16 instructions. Others emulate them, which is slower than float32."""
    limit = os.environ.get(_LIMIT_VARIABLE, "DEFAULT").upper()
    return (
        device.type == "cpu"
        and torch.backends.mkldnn.is_available()
        and torch.cpu._is_avx512_bf16_supported()
        and any(name in limit for name in _LIMITS_WITH_BFLOAT16)
    )


def prediction_autocast(device: torch.device) -> AbstractContextManager[Any]:
    """Float16 on CUDA, as in nnU-Net, and bfloat16 on CPUs that have it."""
    if device.type == "cuda":
        return torch.autocast("cuda", torch.float16)
    return torch.autocast("cpu", torch.bfloat16, enabled=has_fast_bfloat16(device))
