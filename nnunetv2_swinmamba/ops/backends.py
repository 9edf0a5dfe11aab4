"""Choosing the back end for a device."""

import functools
import importlib
import importlib.util
import logging
import os
from typing import NamedTuple

import torch

from nnunetv2_swinmamba.errors import BackendError
from nnunetv2_swinmamba.ops import self_check
from nnunetv2_swinmamba.ops.interface import Backend

logger = logging.getLogger(__name__)


class BackendAbsent(BackendError):
    """Nothing is broken: the back end is not installed, or is for another kind of device."""


class _Source(NamedTuple):
    module: str
    package: str
    device_type: str | None
    remedy: str


# In order of preference. Triton goes before mamba-ssm once benchmarks/gpu.py has measured it faster.
_SOURCES = {
    "mamba-ssm": _Source(
        "mamba_ssm_backend",
        "mamba_ssm",
        "cuda",
        "Build it for this torch: MAMBA_KEEP_CUDA_BUILD=TRUE pip install --no-build-isolation "
        "--no-cache-dir mamba-ssm causal-conv1d (uninstall any earlier build first).",
    ),
    "triton": _Source(
        "gpu.operators",
        "triton",
        "cuda",
        "Install torch's CUDA build for Linux, which brings the matching Triton; "
        "Triton also needs a C compiler and Python's headers. On Windows, use WSL.",
    ),
    "numba": _Source("cpu.operators", "numba", "cpu", "Reinstall it: pip install --force-reinstall numba."),
    "reference": _Source("reference", "torch", None, "Reinstall torch."),
}
BACKEND_NAMES = tuple(_SOURCES)

_chosen: dict[str, Backend] = {}


def _failure(name: str, device: torch.device, cause: str) -> BackendError:
    return BackendError(f"The {name} back end fails on {device}: {cause}. {_SOURCES[name].remedy}")


def _import_backend(name: str, device: torch.device) -> Backend:
    if name not in _SOURCES:
        raise BackendError(f"There is no back end named {name!r}. Choose from {', '.join(BACKEND_NAMES)}.")
    source = _SOURCES[name]
    interpreted = name == "triton" and device.type == "cpu" and os.environ.get("TRITON_INTERPRET") == "1"
    if source.device_type not in (None, device.type) and not interpreted:
        raise BackendAbsent(f"The {name} back end runs on {source.device_type} devices, not on {device}.")
    if importlib.util.find_spec(source.package) is None:
        raise BackendAbsent(f"The {name} back end is not installed. {source.remedy}")
    try:
        return importlib.import_module(f"{__package__}.{source.module}").BACKEND
    except Exception as error:  # a build for another torch raises more than ImportError
        raise _failure(name, device, f"{type(error).__name__}: {error}") from error


@functools.cache
def check_backend(name: str, device: torch.device) -> float:
    """The back end's relative error on a tiny input. Raises BackendError unless it runs and is right."""
    backend = _import_backend(name, device)
    try:
        difference = self_check.largest_error(backend, device)
    except Exception as error:
        raise _failure(name, device, f"{type(error).__name__}: {error}") from error
    if not difference <= self_check.TOLERANCE:
        raise _failure(name, device, f"it differs from the reference by {difference:.1e}")
    return difference


def load_backend(name: str, device: torch.device) -> Backend:
    """The named back end, or BackendError. GPU kernels are compiled for the card, so they are checked."""
    backend = _import_backend(name, device)
    if _SOURCES[name].device_type == "cuda":
        check_backend(name, device)
    return backend


def _first_that_runs(device: torch.device) -> Backend:
    candidates = [name for name, source in _SOURCES.items() if source.device_type == device.type]
    for name in candidates:
        try:
            return load_backend(name, device)
        except BackendAbsent as absence:
            logger.info("%s", absence)
        except BackendError as error:
            logger.warning("%s Trying the next back end.", error)
    if candidates:
        logger.warning("SWinMamba falls back on its slow reference on %s. Run: swinmamba doctor", device)
    return load_backend("reference", device)


@functools.cache
def _choose(forced: str | None, device: torch.device) -> str:
    try:
        backend = load_backend(forced, device) if forced else _first_that_runs(device)
    except BackendError as error:
        raise BackendError(f"{error} Or unset SWINMAMBA_BACKEND to have one chosen for you.") from error
    logger.info("SWinMamba runs on %s with the %s back end.", device, backend.name)
    _chosen[backend.name] = backend
    return backend.name


def _name_for(device: torch.device) -> str:
    return _choose(os.environ.get("SWINMAMBA_BACKEND"), device)


def backend_for(device: torch.device) -> Backend:
    """The back end that SWINMAMBA_BACKEND forces, or else the first that works on the device."""
    if not torch.compiler.is_compiling():
        return _chosen[_name_for(device)]
    if torch.onnx.is_in_onnx_export():
        from nnunetv2_swinmamba.ops.onnx_backend import BACKEND

        return BACKEND
    from nnunetv2_swinmamba.ops.tracing import run_untraced

    name = run_untraced(_name_for, device)  # before `_chosen` is read, since tracing takes a snapshot of it
    backend = _chosen[name]
    if backend.traceable:
        return backend
    return Backend(
        name,
        torch.compiler.disable(backend.bidirectional_mamba),
        torch.compiler.disable(backend.aggregate_strings),
    )


def slow_device_advice(device: torch.device) -> str | None:
    """What to do if the device is an accelerator that has only the reference back end."""
    if device.type == "cpu" or backend_for(device).name != "reference":
        return None
    remedy = _SOURCES["triton"].remedy if device.type == "cuda" else ""
    return (
        f"SWinMamba's blocks have no fast kernels on {device}, so the CPU is likely to be faster. {remedy}"
    ).strip()
