"""Choosing the back end for a device."""

import os

import torch

from nnunetv2_swinmamba.ops import reference
from nnunetv2_swinmamba.ops.interface import Backend


class BackendError(RuntimeError):
    """The back end that SWINMAMBA_BACKEND forces cannot run."""


def load_backend(name: str, device: torch.device) -> Backend:
    if name == "numba":
        from nnunetv2_swinmamba.ops.cpu.operators import BACKEND

        return BACKEND
    return reference.BACKEND


def backend_for(device: torch.device) -> Backend:
    default = "numba" if device.type == "cpu" else "reference"
    return load_backend(os.environ.get("SWINMAMBA_BACKEND") or default, device)
