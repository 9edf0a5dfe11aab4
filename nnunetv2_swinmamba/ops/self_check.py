"""A back end against the float64 reference, on inputs small enough to try before its first use."""

from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from nnunetv2_swinmamba.ops import reference
from nnunetv2_swinmamba.ops.interface import Backend, MambaWeights, Strings

# Float32 agrees to about 1e-6, but the user may have let torch multiply matrices in TF32.
TOLERANCE = 1e-2

# The default network's first inner width and its states, so that the kernels use the tiles they will train
# with. Strings and the sequence are 80 tokens long, which is more than one chunk of the Triton scan.
CHANNELS, INNER, STATES, TAPS = 4, 32, 8, 4
WINDOW, LENGTH, STRIDE, TOKENS = 4, 9, 1, 80


def _results(backend: Backend, device: torch.device, dtype: torch.dtype) -> list[Tensor]:
    """The output and every gradient of each op. The inputs are the same on every call."""
    generator = torch.Generator().manual_seed(0)

    def noise(*shape: int, scale: float = 1.0, mean: float = 0.0) -> Tensor:
        values = torch.rand(shape, generator=generator, dtype=torch.float32, device="cpu")
        return (mean + scale * (2 * values - 1)).to(device, dtype).requires_grad_()

    def weights(channels: int) -> MambaWeights:
        return MambaWeights(
            in_proj=noise(2 * INNER, channels),
            conv_weight=noise(INNER, TAPS),
            conv_bias=noise(INNER),
            x_proj=noise(1 + 2 * STATES, INNER, scale=0.5),
            dt_proj=noise(INNER, 1),
            dt_bias=noise(INNER, mean=-3),
            A=noise(INNER, STATES, mean=-1.1),
            D=noise(INNER),
            out_proj=noise(channels, INNER),
        )

    def with_gradients(output: Tensor, *inputs: Tensor) -> list[Tensor]:
        return [output, *torch.autograd.grad(output, inputs, noise(*output.shape))]

    tokens, forward, backward = noise(1, TOKENS, CHANNELS), weights(CHANNELS), weights(CHANNELS)
    output = backend.bidirectional_mamba(tokens, forward, backward)
    results = with_gradients(output, tokens, *forward, *backward)
    movable = torch.arange(LENGTH, device=device) != LENGTH // 2
    for spectral in (False, True):
        features, drift = noise(1, WINDOW, WINDOW, CHANNELS), noise(1, 1, 1, 2, LENGTH, scale=2)
        forward, backward = (weights(CHANNELS * (1 + spectral)) for _ in range(2))
        strings = Strings(drift * movable, WINDOW, STRIDE)
        output = backend.aggregate_strings(features, strings, forward, backward, spectral)
        results += with_gradients(output, features, drift, *forward, *backward)
    return [result.detach().cpu().double() for result in results]


def _compare(backend: Backend, device: torch.device) -> float:
    expected = _results(reference.BACKEND, torch.device("cpu"), torch.float64)
    pairs = zip(_results(backend, device, torch.float32), expected, strict=True)
    return float(torch.stack([(ours - exact).abs().max() / exact.abs().max() for ours, exact in pairs]).max())


def largest_error(backend: Backend, device: torch.device) -> float:
    """Over outputs and gradients, each relative to its largest value; NaN if any is."""
    if device.type == "cuda" and device.index is None:
        device = torch.device("cuda", torch.cuda.current_device())
    # A new thread is free of the caller's autocast, inference mode, saved-tensor hooks and tracing.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(_compare, backend, device).result()
