"""The parity cases of the GPU back ends. benchmarks/gpu.py runs them too."""

from functools import partial

import torch
from parity import TOLERANCE, sequence_case, strings_case

# Autocast rounds the tokens and the outer projections, to 11 bits or to 8.
TOLERANCES = {None: TOLERANCE, torch.float16: 16 * 2**-10, torch.bfloat16: 16 * 2**-7}

# Small enough for Triton's interpreter.
small = partial(strings_case, grid=(1, 1, 1), window=2, length=3)
SMALL_CASES = {
    "paper's strings": partial(strings_case, grid=(1, 1, 1), inner=9, spectral=True),
    "batch, not square": partial(small, grid=(2, 2, 3)),
    "straight, not contiguous": partial(small, grid=(1, 2, 1), drift="straight", contiguous=False),
    "saturated, spectral": partial(
        small, grid=(1, 1, 2), window=3, length=5, drift="saturated", spectral=True
    ),
    "kept from mid-chunk, large steps": partial(small, window=5, length=7, states=3, step_bias=12.0),
    "several tiles of channels": partial(small, window=4, length=9, inner=35, states=17, spectral=True),
    "sizes of one": partial(small, grid=(1, 2, 2), window=1, stride=1, channels=1, inner=1, states=1),
    "sequence": partial(sequence_case, contiguous=False),
    "short sequence, tiny steps": partial(sequence_case, tokens=3, channels=17, step_bias=-6.0),
}

# The default network's widths, and M1's length.
LARGE_CASES = {
    **{
        f"{'spectral' if spectral else 'spatial'} strings, width {width}": partial(
            strings_case, grid=(2, 2, 3), channels=width, inner=width, spectral=spectral
        )
        for width in (32, 64, 128)
        for spectral in (False, True)
    },
    "long sequence": partial(sequence_case, batch=1, tokens=128 * 128, channels=32, inner=32),
}
