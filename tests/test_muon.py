from copy import deepcopy

import pytest
import torch

from nnunetv2_swinmamba import SWinMambaUNet
from nnunetv2_swinmamba.settings import Settings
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
    for result, matrix in zip(orthogonalise(matrices), matrices, strict=True):
        expected = newton_schulz(matrix)
        assert (result - expected).norm() < 0.01 * expected.norm()


def test_no_gradient_gives_no_step():
    assert not orthogonalise([torch.zeros(4, 9)])[0].any()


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
