"""Our Mamba and our adapter, against mamba-ssm's own code."""

import importlib

import mamba_oracle
import pytest
import torch
from gpu_cases import SMALL_CASES, TOLERANCES
from mamba_oracle import module_with, replaced_modules
from parity import TOLERANCE, assert_parity

from nnunetv2_swinmamba.errors import BackendError
from nnunetv2_swinmamba.network.mamba import MambaParameters
from nnunetv2_swinmamba.ops import reference
from nnunetv2_swinmamba.ops.backends import load_backend

ADAPTER = "nnunetv2_swinmamba.ops.mamba_ssm_backend"


def both_layers(channels, expand, states):
    torch.manual_seed(0)
    theirs = mamba_oracle.mamba_simple().Mamba(channels, d_state=states, expand=expand)
    return MambaParameters(channels, expand * channels, states), theirs


@pytest.mark.parametrize("weights_from", ["ours", "theirs"])
def test_the_same_weights_give_the_same_output_and_gradients(weights_from):
    ours, theirs = both_layers(channels=18, expand=2, states=5)
    source, target = (ours, theirs) if weights_from == "ours" else (theirs, ours)
    with torch.no_grad():
        for parameter in source.parameters():
            parameter += 0.3 * torch.randn_like(parameter)
    target.load_state_dict(source.state_dict())
    tokens, cotangent = torch.randn(2, 70, 18, requires_grad=True), torch.randn(2, 70, 18)

    def results(layer, output):
        leaves = {"tokens": tokens, **dict(layer.named_parameters())}
        gradients = torch.autograd.grad(output, list(leaves.values()), cotangent)
        return {"output": output, **dict(zip(leaves, gradients, strict=True))}

    actual = results(ours, reference.mamba(tokens, ours.weights()))
    for name, expected in results(theirs, theirs(tokens)).items():
        assert (actual[name] - expected).abs().max() <= TOLERANCE * expected.abs().max(), name


def test_initial_weights_have_the_same_distribution():
    ours, theirs = (layer.state_dict() for layer in both_layers(channels=40, expand=100, states=8))
    for name in ("A_log", "D"):
        torch.testing.assert_close(ours[name], theirs[name])
    levels = torch.linspace(0, 1, 11)
    for name, values in theirs.items():
        # The deciles of two samples of 4000 uniform values differ by about 0.01 of the range.
        gap = (ours[name].quantile(levels) - values.quantile(levels)).abs().max()
        assert gap <= 0.04 * (values.max() - values.min()), name


def requiring_what_cuda_does(function):
    def checked(*tensors, **options):
        for tensor in (*tensors, *options.values()):
            if isinstance(tensor, torch.Tensor):
                assert tensor.dtype == torch.float32 and tensor.is_contiguous()
        return function(*tensors, **options)

    return checked


@pytest.fixture(scope="module")
def adapter():
    """The back end and its device: the real kernels where they run, or else their reference functions."""
    if torch.cuda.is_available():
        try:
            return load_backend("mamba-ssm", torch.device("cuda")), "cuda"
        except BackendError as error:
            print(error)
    scan = requiring_what_cuda_does(mamba_oracle.mamba_simple().selective_scan_fn)
    convolution = requiring_what_cuda_does(mamba_oracle.causal_conv1d_ref())
    replacements = {
        "causal_conv1d": module_with("causal_conv1d", causal_conv1d_fn=convolution),
        "mamba_ssm.ops.selective_scan_interface": module_with("interface", selective_scan_fn=scan),
    }
    with replaced_modules(replacements, forget=[ADAPTER]):
        return importlib.import_module(ADAPTER).BACKEND, "cpu"


@pytest.mark.parametrize("case", SMALL_CASES)
def test_the_adapter_matches_the_reference(adapter, case):
    assert_parity(SMALL_CASES[case](), *adapter)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_the_adapter_matches_the_reference_under_autocast(adapter, dtype):
    assert_parity(SMALL_CASES["saturated, spectral"](), *adapter, dtype, TOLERANCES[dtype])
