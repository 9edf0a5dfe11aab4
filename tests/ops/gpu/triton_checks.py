"""What test_triton_backend.py runs in a process of its own, where the Triton back end is forced."""

from itertools import count
from unittest import mock

import torch
from ahead_of_time import tuned_kernels
from gpu_cases import LARGE_CASES, SMALL_CASES, TOLERANCES, small
from parity import TOLERANCE, assert_parity, output_and_gradients, random_drift, random_weights, sequence_case

from nnunetv2_swinmamba import SWinMambaUNet
from nnunetv2_swinmamba.ops import backends
from nnunetv2_swinmamba.ops.gpu import operators, tuning

DEVICE = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")


def fill_new_memory_with_nan():
    """So that reading what no kernel wrote fails. `warn_only` lets CUDA run what is not deterministic."""
    torch.use_deterministic_algorithms(True, warn_only=True)


def tiny_network(variant):
    torch.manual_seed(0)
    options = {"widths": (2, 4), "block_stages": (1,), "window": 2, "string_length": 3, "states": 2}
    return SWinMambaUNet(1, 2, variant, **options).to(DEVICE)


def first_use_while_tracing_a_prediction():
    network, images = tiny_network("m2").eval(), torch.randn(1, 1, 4, 4, device=DEVICE)
    backends._choose.cache_clear(), backends.check_backend.cache_clear(), backends._chosen.clear()
    random_state = torch.get_rng_state()
    with torch.inference_mode(), torch.autocast(DEVICE.type):
        traced = torch.compile(network, fullgraph=True, backend="eager")(images)
        assert backends.check_backend.cache_info().currsize == 1
        torch.testing.assert_close(traced, network(images))
    assert torch.equal(torch.get_rng_state(), random_state)
    assert backends.backend_for(DEVICE) is operators.BACKEND
    assert backends.check_backend("triton", DEVICE) <= TOLERANCE


def parity(name):
    assert_parity((SMALL_CASES | LARGE_CASES)[name](), operators.BACKEND, DEVICE)


def parity_while_tuning():
    """Every tile size is tried on the real tensors, and the last, which the interpreter never takes, wins."""
    trials = count()

    def ever_faster(launch, quantiles):
        launch()
        return [-next(trials)]

    for kernel in tuned_kernels():
        kernel.cache.clear()
    with mock.patch.object(tuning, "time_on_the_card", ever_faster):
        for case in (small(grid=(1, 1, 2), spectral=True), sequence_case(batch=1, tokens=70)):
            assert_parity(case, operators.BACKEND, DEVICE)
    assert all(kernel.best_config is kernel.configs[-1] for kernel in tuned_kernels())
    for kernel in tuned_kernels():
        kernel.cache.clear()


def parity_under_autocast(dtype):
    for case in (small(grid=(1, 1, 2)), small(grid=(1, 1, 2), spectral=True), sequence_case(tokens=9)):
        assert_parity(case, operators.BACKEND, DEVICE, dtype, TOLERANCES[dtype])


def outputs_beyond_float16_stay_finite():
    weights = [torch.stack([weight] * 2).to(DEVICE) for weight in random_weights(4, 4, 2, 5.0)[1:-1]]
    x = 1000 * torch.randn(1, 8, 2, 4, device=DEVICE).half()
    with torch.autocast(DEVICE.type, torch.float16):
        y = operators.scan_sequences(x, weights)
    assert y.abs().max() > torch.finfo(torch.float16).max
    torch.testing.assert_close(y, operators.scan_sequences(x.float(), weights))


def wild_drift():
    call, inputs = small(grid=(1, 1, 2))

    def with_drift(value):
        inputs["drift"][0, 0, 0, :, ::2] = value
        return output_and_gradients(lambda x: call(operators.BACKEND, x), inputs, DEVICE, torch.float32)

    outside = with_drift(100.0)
    for value in (2.0**32, -1e30):
        torch.testing.assert_close(with_drift(value), outside)
    for value in (torch.nan, torch.inf):
        spoilt, other = with_drift(value)["output"][0, 0]
        assert spoilt.isnan().all()
        torch.testing.assert_close(other, outside["output"][0, 0, 1])


def operators_are_registered_correctly():
    def leaf(tensor):
        return tensor.to(DEVICE).requires_grad_()

    weights = [leaf(torch.stack([weight] * 2)) for weight in random_weights(3, 3, 2)[1:-1]]
    x, drift = leaf(torch.randn(1, 1, 2, 2, 2, 3)), leaf(random_drift((1, 1, 2), 3, 1, "free"))
    torch.library.opcheck(operators.scan_strings, (x, drift, weights, 1, 1))
    torch.library.opcheck(operators.scan_sequences, (leaf(torch.randn(1, 2, 2, 3)), weights))


def training_traces_as_one_graph(variant):
    network, images = tiny_network(variant), torch.randn(1, 1, 4, 4, device=DEVICE)
    torch.compiler.reset()

    def step(function):
        logits = function(images)
        return logits, torch.autograd.grad(logits.square().sum(), list(network.parameters()))

    traced = torch.compile(network, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(step(traced), step(network), rtol=TOLERANCE, atol=TOLERANCE)
