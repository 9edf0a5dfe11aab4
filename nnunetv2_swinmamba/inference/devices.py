import logging

import torch

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.ops.backends import slow_device_advice

logger = logging.getLogger(__name__)


def choose_device(name: str | torch.device | None = None, *, has_blocks: bool = True) -> torch.device:
    """The named device, or else the fastest.

    A GPU without fast kernels for SWinMamba's blocks is slower than the CPU, and is used only on request.
    That holds for Apple's, and for CUDA without Triton or mamba-ssm.
    """
    if name is None:
        if not torch.cuda.is_available():
            return torch.device("cpu")
        if has_blocks and (advice := slow_device_advice(torch.device("cuda"))):
            logger.warning("Using the CPU. %s", advice)
            return torch.device("cpu")
        return torch.device("cuda")
    try:
        device = torch.device(name)
        module = torch.get_device_module(device)
    except RuntimeError:
        raise InputError(f"{name!r} is not a device. Use cpu, cuda, cuda:1 or mps.") from None
    if not module.is_available() or (device.index or 0) >= module.device_count():
        raise InputError(f"The device {name} is not available. Use --device cpu.")
    return device
