from itertools import product
from typing import get_args

import pytest
import torch

from nnunetv2_swinmamba import SWinMambaUNet
from nnunetv2_swinmamba.network.architecture import Variant
from nnunetv2_swinmamba.network.norm import InstanceNorm, instance_norm
from nnunetv2_swinmamba.network.swtoken import SWToken


def seeded_step(variant="full", size=(37, 70), **options):
    torch.manual_seed(0)
    network = SWinMambaUNet(3, 4, variant, **options)
    logits = network(torch.randn(2, 3, *size))
    logits.square().mean().backward()
    return network, logits


def test_the_default_has_the_papers_size():
    assert sum(p.numel() for p in SWinMambaUNet(1, 2).parameters()) == pytest.approx(2.78e6, rel=0.1)


@pytest.mark.parametrize("variant", get_args(Variant))
@pytest.mark.parametrize("size", [(1, 1), (37, 70)])
def test_any_size_gives_logits_and_every_parameter_a_gradient(variant, size):
    network, logits = seeded_step(variant, size)
    assert logits.shape == (2, 4, *size)
    assert [
        name for name, p in network.named_parameters() if not (p.grad.isfinite().all() and p.grad.any())
    ] == []


def test_strings_start_straight_and_every_offset_learns():
    network, _ = seeded_step(size=(128, 128))  # large enough for end windows to lie on every map
    tokenizers = [module for module in network.modules() if isinstance(module, SWToken)]
    assert len(tokenizers) == 3
    assert not tokenizers[0](torch.randn(1, 8, 8, 32)).drift.any()
    for tokenizer in tokenizers:
        assert tokenizer.offsets.bias.grad.count_nonzero() == 2 * 8


LAYOUTS = {
    "channels first": torch.Tensor.contiguous,
    "channels last": lambda x: x.clone(memory_format=torch.channels_last),
    "a view of channels last": lambda x: x.clone(memory_format=torch.channels_last).view(x.shape),
}


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize(("layout", "gradient_layout"), list(product(LAYOUTS, LAYOUTS)))
def test_instance_norm_is_right_in_every_layout(batch, layout, gradient_layout):
    torch.manual_seed(0)
    norm = InstanceNorm(5).double()
    for parameter in norm.parameters():
        torch.nn.init.normal_(parameter)
    x, cotangent = (LAYOUTS[name](torch.randn(batch, 5, 6, 7).double()) for name in (layout, gradient_layout))
    inputs = x.requires_grad_(), norm.weight, norm.bias
    fast, plain = ((y, *torch.autograd.grad(y, inputs, cotangent)) for y in (norm(x), instance_norm(*inputs)))
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(
        plain[0], torch.nn.functional.instance_norm(x, weight=norm.weight, bias=norm.bias)
    )


def test_the_networks_gradients_match_finite_differences(monkeypatch):
    monkeypatch.setenv("SWINMAMBA_BACKEND", "reference")
    torch.manual_seed(0)
    network = SWinMambaUNet(2, 2, widths=(3, 4), block_stages=(0, 1), window=2).double()
    images = torch.randn(1, 2, 8, 12, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(network, images, fast_mode=True)


def test_a_seeded_step_repeats_exactly():
    (first, _), (second, _) = seeded_step(), seeded_step()
    assert all(
        torch.equal(a.grad, b.grad) for a, b in zip(first.parameters(), second.parameters(), strict=True)
    )


@pytest.mark.parametrize("variant", ["full", "m1"])
def test_the_whole_network_agrees_with_the_reference(variant, monkeypatch):
    options = {"size": (16, 32), "widths": (6, 10), "block_stages": (1,)}
    compiled, compiled_logits = seeded_step(variant, **options)
    monkeypatch.setenv("SWINMAMBA_BACKEND", "reference")
    plain, plain_logits = seeded_step(variant, **options)
    torch.testing.assert_close(compiled_logits, plain_logits)
    for a, b in zip(compiled.parameters(), plain.parameters(), strict=True):
        assert (a.grad - b.grad).abs().max() <= 1e-4 * b.grad.abs().max()


@pytest.mark.parametrize(
    "options",
    [{"variant": "m4"}, {"string_length": 8}, {"block_stages": (5,)}, {"window": 0}, {"widths": (8,)}],
)
def test_impossible_architectures_are_refused_by_name(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        SWinMambaUNet(1, 2, **options)


@pytest.mark.parametrize("variant", ["full", "m1", "m2", "m3"])
def test_a_mamba_whose_weights_have_grown_does_not_drown_its_input(variant):
    torch.manual_seed(0)
    block = SWinMambaUNet(1, 2, variant, widths=(8, 16), block_stages=(1,)).encoder[1][-1]
    for name, parameter in block.named_parameters():
        if name.endswith("_proj.weight"):
            parameter.data *= 10
    features = torch.randn(1, 16, 16, 16)
    assert (block(features)[0] - features).std() < 0.2


@pytest.mark.parametrize("backend", ["reference", "numba"])
@pytest.mark.parametrize("variant", ["m1", "m2", "m3"])
def test_mamba_outputs_beyond_float16_survive_autocast(variant, backend, monkeypatch):
    monkeypatch.setenv("SWINMAMBA_BACKEND", backend)
    torch.manual_seed(0)
    block = SWinMambaUNet(1, 2, variant, widths=(8, 16), block_stages=(1,)).encoder[1][-1]
    for name, parameter in block.named_parameters():
        if name.endswith(".D"):
            parameter.data.fill_(1e8)
    features = torch.randn(1, 16, 8, 8)
    with torch.autocast("cpu", torch.float16):
        result, _ = block(features)
    torch.testing.assert_close(result, block(features)[0], atol=5e-3, rtol=0)


def test_a_network_without_the_output_norm_survives_autocast():
    torch.manual_seed(0)
    network = SWinMambaUNet(1, 2, widths=(8, 16), block_stages=(1,), output_norm=False)
    network.encoder[1][-1].domains["spatial"].forward_mamba.D.data.fill_(1e8)
    images = torch.randn(1, 1, 16, 16)
    with torch.autocast("cpu", torch.float16):
        logits = network(images)
    torch.testing.assert_close(logits, network(images))


@pytest.mark.parametrize("option", [{"local_contrast": True}, {"string_stride": 3}, {"downscale": 2}])
def test_weights_remember_the_options_that_shape_no_tensor(option):
    plain, other = (
        SWinMambaUNet(1, 2, widths=(4, 8), block_stages=(1,), **options) for options in ({}, option)
    )
    for source, target in ((plain, other), (other, plain)):
        with pytest.raises(RuntimeError, match=f"trained with {next(iter(option))}="):
            target.load_state_dict(source.state_dict())
    other.load_state_dict(dict(plain.named_parameters()))  # as releases up to 0.2.1 stored them
