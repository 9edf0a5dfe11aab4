"""Compile the Triton kernels for a card that is not there, specialised as real launches would be.

python tests/ops/gpu/ahead_of_time.py    # registers, spills and shared memory at the default network's shapes
"""

import contextlib
import io
import re
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget

from nnunetv2_swinmamba.network.architecture import Architecture
from nnunetv2_swinmamba.network.block import RasterBlock, SWinMambaBlock
from nnunetv2_swinmamba.ops.gpu import chunk_states, convolution, sampling, scan, tuning
from nnunetv2_swinmamba.ops.gpu.operators import BACKEND


class Resources(NamedTuple):
    kernel: str
    registers: int
    spilled_bytes: int
    shared_bytes: int
    uses_tf32: bool


def tuned_kernels():
    members = (
        value for module in (chunk_states, convolution, sampling, scan) for value in vars(module).values()
    )
    return [value for value in members if isinstance(value, triton.runtime.Autotuner)]


def compile_block(capability, channels, side, autocast=None, **options):
    """The kernels that a block's two passes launch, but for those that this process has compiled before."""
    compiled = []
    run = triton.JITFunction.run

    def compile_only(kernel, *arguments, grid, warmup, **keywords):
        with contextlib.redirect_stdout(io.StringIO()) as ptxas_log:
            binary = run(kernel, *arguments, grid=grid, warmup=True, **keywords)
        if log := ptxas_log.getvalue():
            registers, spilled = (int(re.search(rf"(\d+) {word}", log)[1]) for word in ("reg", "bytes spill"))
            uses_tf32 = ".tf32" in binary.asm["ptx"]
            compiled.append(Resources(binary.name, registers, spilled, binary.metadata.shared, uses_tf32))

    for kernel in tuned_kernels():
        kernel.cache.clear()
    card = SimpleNamespace(
        get_current_device=lambda: f"sm_{capability}",
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
    )
    architecture = Architecture(**options)
    block = (RasterBlock if architecture.variant == "m1" else SWinMambaBlock)(channels, architecture)
    with (
        mock.patch.object(triton.runtime.driver, "_active", card),
        mock.patch.object(triton.JITFunction, "run", compile_only),
        mock.patch("nnunetv2_swinmamba.network.bam.backend_for", lambda device: BACKEND),
        mock.patch.object(tuning, "time_on_the_card", lambda launch, quantiles: [launch(), 0.0][1:]),
        triton.knobs.nvidia.scope(),
        triton.knobs.compilation.scope(),
    ):
        triton.knobs.nvidia.dump_ptxas_log = triton.knobs.compilation.always_compile = True
        with torch.autocast("cpu", autocast, enabled=autocast is not None):
            output, _ = block(torch.zeros(1, channels, side, side, requires_grad=True))
        output.sum().backward()
    return compiled


if __name__ == "__main__":
    for capability in (80, 90):
        for channels in (32, 64, 128):
            for resources in compile_block(capability, channels, 32, torch.float16):
                print(f"sm_{capability} D={channels}", resources, flush=True)
