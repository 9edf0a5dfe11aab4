"""The comparison with the float64 reference that every back end must pass."""

import torch

from nnunetv2_swinmamba.network.mamba import MambaParameters
from nnunetv2_swinmamba.ops import reference
from nnunetv2_swinmamba.ops.interface import MambaWeights, Strings

TOLERANCE = 1e-4


def random_weights(channels, inner, states, step_bias=0.0):
    weights = MambaParameters(channels, inner, states).weights()
    weights = weights._replace(
        A=weights.A * (0.5 + torch.rand_like(weights.A)),
        D=torch.randn_like(weights.D),
        x_proj=3 * weights.x_proj,  # so that the scan, not the D shortcut, makes most of the output
        dt_bias=weights.dt_bias + step_bias,
    )
    return [weight.detach() for weight in weights]


def random_drift(grid, length, stride, kind):
    steps = torch.empty(*grid, 2, length).uniform_(-stride, stride)
    steps = {"free": steps, "saturated": stride * steps.sign(), "straight": 0 * steps}[kind]
    positions = steps.cumsum(-1)
    return positions - positions[..., length // 2, None]


def scattered(tensor):
    """The same values, not contiguous along any axis."""
    return torch.stack([tensor, torch.full_like(tensor, torch.nan)], -1)[..., 0]


def output_and_gradients(function, inputs, device, dtype, autocast=None):
    leaves = {name: value.detach().to(device, dtype).requires_grad_() for name, value in inputs.items()}
    with torch.autocast(torch.device(device).type, autocast, enabled=autocast is not None):
        output = function(leaves)
    cotangent = torch.randn(output.shape, generator=torch.Generator().manual_seed(0))
    gradients = torch.autograd.grad(output, list(leaves.values()), scattered(cotangent.to(output)))
    return {"output": output.detach(), **dict(zip(leaves, gradients, strict=True))}


def relative_errors(call, inputs, backend, device="cpu", autocast=None):
    """For the output and each gradient: the largest error over the largest reference value."""
    expected = output_and_gradients(lambda x: call(reference.BACKEND, x), inputs, "cpu", torch.float64)
    actual = output_and_gradients(lambda x: call(backend, x), inputs, device, torch.float32, autocast)
    return {
        name: float((actual[name].cpu().double() - value).abs().max() / value.abs().max().clamp_min(1e-30))
        for name, value in expected.items()
    }


def _both_directions(channels, inner, states, step_bias):
    return {
        f"{direction}.{name}": weight
        for direction in ("forward", "backward")
        for name, weight in zip(
            MambaWeights._fields, random_weights(channels, inner, states, step_bias), strict=True
        )
    }


def _weights(inputs):
    return [
        MambaWeights(*(inputs[f"{direction}.{name}"] for name in MambaWeights._fields))
        for direction in ("forward", "backward")
    ]


def strings_case(
    *, grid=(1, 2, 3), channels=5, inner=7, states=8, window=8, length=9, stride=2,
    spectral=False, drift="free", step_bias=0.0, contiguous=True, seed=0,
):  # fmt: skip
    torch.manual_seed(seed)
    inputs = {
        "features": torch.randn(grid[0], grid[1] * window, grid[2] * window, channels),
        "drift": random_drift(grid, length, stride, drift),
        **_both_directions(channels * (1 + spectral), inner, states, step_bias),
    }
    movable = torch.arange(length) != length // 2  # the centre window never moves

    def call(backend, x):
        x = x if contiguous else {name: scattered(value) for name, value in x.items()}
        strings = Strings(x["drift"] * movable.to(x["drift"]), window, stride)
        return backend.aggregate_strings(x["features"], strings, *_weights(x), spectral)

    return call, inputs


def sequence_case(
    *, batch=2, tokens=150, channels=5, inner=7, states=8, step_bias=0.0, contiguous=True, seed=0
):
    torch.manual_seed(seed)
    inputs = {
        "tokens": torch.randn(batch, tokens, channels),
        **_both_directions(channels, inner, states, step_bias),
    }

    def call(backend, x):
        x = x if contiguous else {name: scattered(value) for name, value in x.items()}
        return backend.bidirectional_mamba(x["tokens"], *_weights(x))

    return call, inputs


def assert_parity(case, backend, device="cpu", autocast=None, tolerance=TOLERANCE):
    errors = relative_errors(*case, backend, device, autocast)
    wrong = {name: error for name, error in errors.items() if not error <= tolerance}
    assert not wrong, wrong
