"""mamba-ssm's and causal-conv1d's own Python code, made to run without their CUDA extensions."""

import functools
import importlib
import importlib.util
import sys
from contextlib import contextmanager
from importlib.machinery import ModuleSpec

import pytest


@contextmanager
def replaced_modules(replacements, forget=()):
    """Afterwards, nothing of these modules or of those in `forget` stays imported."""

    def take_out():
        prefixes = (*replacements, *forget)
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.startswith(prefixes)}

    before = take_out()
    sys.modules.update(replacements)
    try:
        yield
    finally:
        take_out()
        sys.modules.update(before)


def module_with(name, **attributes):
    module = importlib.util.module_from_spec(ModuleSpec(name, None))
    vars(module).update(attributes)
    return module


def _without_its_init(package):
    spec = importlib.util.find_spec(package)
    if spec is None:
        pytest.skip(f"{package} is not installed; docs/gpu.md says how to install it without a GPU")
    return module_with(package, __path__=spec.submodule_search_locations)


@functools.cache
def mamba_simple():
    """The module that holds `Mamba`, with `selective_scan_ref` as its scan."""
    replacements = {
        "mamba_ssm": _without_its_init("mamba_ssm"),
        "selective_scan_cuda": module_with("selective_scan_cuda"),
        # None makes an import fail, and the layer then uses torch's convolution.
        "causal_conv1d": None,
        "mamba_ssm.ops.triton.selective_state_update": None,
        "mamba_ssm.ops.triton.layer_norm": module_with("layer_norm", _layer_norm_fwd=None),
    }
    with replaced_modules(replacements):
        module = importlib.import_module("mamba_ssm.modules.mamba_simple")
        module.selective_scan_fn = sys.modules["mamba_ssm.ops.selective_scan_interface"].selective_scan_ref
    return module


@functools.cache
def causal_conv1d_ref():
    kernels = {f"causal_conv1d_{name}_function": None for name in ("fwd", "bwd", "update")}
    replacements = {
        "causal_conv1d": _without_its_init("causal_conv1d"),
        "causal_conv1d.cpp_functions": module_with("cpp_functions", **kernels),
    }
    with replaced_modules(replacements):
        return importlib.import_module("causal_conv1d.causal_conv1d_interface").causal_conv1d_ref
