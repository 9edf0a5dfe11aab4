from copy import deepcopy

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from nnunetv2_swinmamba import SWinMambaUNet
from nnunetv2_swinmamba.models.settings import Settings
from nnunetv2_swinmamba.training.muon import Muon, orthogonalise
from nnunetv2_swinmamba.training.optimisation import build_optimizer


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def newton_schulz(matrix):
    x = matrix.double() / matrix.double().norm()
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (-4.7750 * gram + 2.0315 * gram @ gram) @ x
    return x


def test_the_iteration_on_gram_matrices_equals_the_plain_one():
    fading = torch.logspace(0, -5, 32)[:, None]
    matrices = [
        torch.randn(16, 144),
        torch.randn(128, 128),
        1e-30 * torch.randn(16, 20),
        torch.linalg.qr(torch.randn(32, 32)).Q @ (fading * torch.randn(32, 288)),
        torch.randn(32, 1) @ torch.randn(1, 64),
    ]
    for matrix in matrices:
        result, expected = orthogonalise(matrix[None])[0], newton_schulz(matrix)
        assert (result - expected).norm() < 0.01 * expected.norm()


def test_no_gradient_gives_no_step():
    assert not orthogonalise(torch.zeros(1, 4, 9)).any()


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="needs torch 2.9")
@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_steps_agree_with_torchs_own_muon(shape):
    start = torch.randn(shape)
    ours, theirs = start.clone().requires_grad_(), start.clone().requires_grad_()
    options = {"lr": 0.1, "weight_decay": 0.1}
    optimizers = (
        Muon([{"params": [ours], "muon": True}], **options),
        torch.optim.Muon([theirs], adjust_lr_fn="match_rms_adamw", **options),
    )
    for _ in range(4):
        ours.grad = torch.randn(shape)
        theirs.grad = ours.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()  # torch's iterates in bfloat16


def test_a_large_kernel_moves_in_bands_of_rows():
    weight = torch.zeros(256, 32, 3, 3, requires_grad=True)
    weight.grad = gradient = torch.randn_like(weight).contiguous(memory_format=torch.channels_last)
    Muon([{"params": [weight], "muon": True}], lr=1).step()
    expected = torch.cat([newton_schulz(band) for band in gradient.flatten(1).split(128)])
    torch.testing.assert_close(weight.flatten(1), -0.2 * 288**0.5 * expected.float(), atol=1e-3, rtol=0)


def test_every_weight_moves_and_a_restored_optimiser_goes_on_alike():
    def step(network, optimizer, seed):
        torch.manual_seed(seed)
        for weight in network.parameters():
            weight.grad = torch.randn_like(weight)
        optimizer.step()

    network = SWinMambaUNet(1, 2, widths=(16, 32), block_stages=(1,))
    before = deepcopy(network)
    optimizer = build_optimizer(network, Settings(), torch.device("cpu"))
    step(network, optimizer, 1)
    assert all((old != new).any() for old, new in zip(before.parameters(), network.parameters(), strict=True))
    assert "momentum" in optimizer.state[network.encoder[1][0].weight]
    assert "exp_avg" in optimizer.state[network.encoder[1][-1].tokenizer.offsets.weight]
    copy = deepcopy(network)
    restored = build_optimizer(copy, Settings(), torch.device("cpu"))
    restored.load_state_dict(deepcopy(optimizer.state_dict()))
    step(network, optimizer, 2)
    step(copy, restored, 2)
    torch.testing.assert_close(copy.state_dict(), network.state_dict(), rtol=0, atol=0)


def test_the_gradient_scaler_skips_a_step_that_overflowed():
    network = torch.nn.Linear(16, 16)
    optimizer, scaler = build_optimizer(network, Settings(), torch.device("cpu")), torch.amp.GradScaler("cpu")
    before = deepcopy(network.state_dict())
    scaler.scale(network(torch.full((1, 16), torch.inf)).sum()).backward()
    scaler.step(optimizer)
    torch.testing.assert_close(network.state_dict(), before)


class RoundedProducts(TorchDispatchMode):
    """Cuts the factors of every matrix product to a shorter mantissa, as TF32 and bfloat16 hardware do."""

    def __init__(self, bits):
        super().__init__()
        self.mask = -1 << (23 - bits)

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        if function.__name__.split(".")[0] in ("mm", "bmm", "baddbmm"):
            *added, left, right = arguments
            arguments = (
                *added,
                *((x.view(torch.int32) & self.mask).view(torch.float32) for x in (left, right)),
            )
        return function(*arguments, **(options or {}))


@pytest.mark.parametrize("bits", [10, 7], ids=["TF32", "bfloat16"])
def test_the_step_keeps_its_size_whatever_the_precision_of_products(bits):
    weight = torch.zeros(128, 1152, requires_grad=True)
    fading = torch.logspace(0, -20, 128)[:, None]  # real gradients have few strong directions
    weight.grad = torch.linalg.qr(torch.randn(128, 128)).Q @ (fading * torch.randn(128, 1152))
    with RoundedProducts(bits):
        Muon([{"params": [weight], "muon": True}], lr=1).step()
    assert 1 < torch.linalg.matrix_norm(weight, 2) / (0.2 * 1152**0.5) < 1.3


def test_more_matrices_of_one_shape_take_no_more_operations():
    class Counter(TorchDispatchMode):
        operations = 0

        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            self.operations += not function.is_view
            return function(*arguments, **(options or {}))

    def operations(matrices):
        weights = [torch.zeros(16, 32, requires_grad=True) for _ in range(matrices)]
        optimizer = Muon([{"params": weights, "muon": True}])
        for _ in range(2):
            for weight in weights:
                weight.grad = torch.randn_like(weight)
            with Counter() as counter:
                optimizer.step()
        return counter.operations

    assert operations(20) == operations(2)


def test_step_counts_return_to_the_cpu_after_a_checkpoint_was_loaded_onto_a_gpu():
    class OnTheCard(torch.Tensor):
        def cpu(self):
            return self.as_subclass(torch.Tensor)

        def __deepcopy__(self, memo):
            return self

    network = torch.nn.Linear(16, 16)
    optimizer = build_optimizer(network, Settings(), torch.device("cpu"))
    network(torch.randn(1, 16)).sum().backward()
    optimizer.step()
    stored = deepcopy(optimizer.state_dict())
    for state in stored["state"].values():
        state["step"] = state["step"].as_subclass(OnTheCard)
    optimizer.load_state_dict(stored)
    assert {type(state["step"]) for state in optimizer.state.values()} == {torch.Tensor}
