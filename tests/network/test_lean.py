import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from nnunetv2_swinmamba import SWinMambaUNet
from nnunetv2_swinmamba.inference import large_tiles
from nnunetv2_swinmamba.inference.large_tiles import Cutting, predict_in_large_tiles
from nnunetv2_swinmamba.network.block import SWinMambaBlock
from nnunetv2_swinmamba.network.local_contrast import lean_contrast, median_of_five


def lean(**options):
    torch.manual_seed(0)
    return SWinMambaUNet(3, 2, body="lean", **{"widths": (8, 8, 8), "block_stages": (0, 1)} | options).eval()


@pytest.mark.parametrize("first_stride", [1, 2])
@pytest.mark.parametrize("size", [(1, 1), (33, 70)])
def test_it_takes_any_size_and_every_weight_learns(size, first_stride):
    network = lean(first_stride=first_stride, local_contrast=True)
    logits = network(torch.randn(2, 3, *size))
    assert logits.shape == (2, 2, *size)
    logits.square().sum().backward()
    assert all(weight.grad.isfinite().all() for weight in network.parameters())


def test_it_is_a_swinmamba_in_two_stages():
    network = SWinMambaUNet(1, 2, body="lean", block_stages=(2, 3))
    blocks = [module for module in network.modules() if isinstance(module, SWinMambaBlock)]
    assert [list(block.domains) for block in blocks] == [["spatial", "frequency"]] * 2
    assert [network.architecture.stride(stage) for stage in (0, 2, 3)] == [2, 8, 16]


@torch.no_grad()
def test_the_answer_does_not_depend_on_where_tiles_fall(monkeypatch):
    monkeypatch.setattr(large_tiles, "_LEAN_SIDE", 1)
    network, image, tiles = lean(local_contrast=True), torch.randn(3, 40, 1500), []
    image[..., :500] = 10 * image[..., :500] + 5
    cutting = Cutting(2, network.architecture.size_multiple)
    (tiled,) = predict_in_large_tiles(
        lambda tile: tiles.append(tile) or network(tile), [image], 2, cutting, 0
    )
    assert len(tiles) == 3
    torch.testing.assert_close(tiled, network(image[None])[0], atol=1e-4, rtol=1e-4)


@given(st.integers(1, 20000))
def test_cutting_keeps_each_pixel_once_in_bounded_pieces_on_the_grid(side):
    total = torch.zeros(side)
    for span, weights in Cutting(2, 128).spans(side):
        total[span] += weights
        assert span.start % 128 == 0
        assert len(weights) <= 2048
    assert (total == 1).all()


@torch.no_grad()
def test_features_that_would_grow_beyond_float16_stay_finite():
    network = lean(variant="baseline", widths=(8,) * 5)
    for module in network.modules():
        if isinstance(module, torch.nn.Conv2d):
            module.weight.abs_().mul_(3)
    with torch.autocast("cpu", torch.float16):
        assert network(100 * torch.rand(1, 3, 32, 32)).isfinite().all()


def test_the_median_of_five_is_torchs():
    maps = torch.randn(2, 3, 7, 40, generator=torch.Generator().manual_seed(0))
    expected = F.pad(maps, (2, 2, 0, 0), mode="replicate").unfold(3, 5, 1).median(4).values
    assert torch.equal(median_of_five(maps), expected)


def test_the_contrast_of_a_vessel_hardly_depends_on_the_light():
    image = 0.1 * torch.randn(1, 3, 200, 200, generator=torch.Generator().manual_seed(0))
    image[..., 98:104] -= 0.5
    plain, lit = lean_contrast(image), lean_contrast(3 * image + torch.linspace(0, 2, 200)[:, None])
    assert plain[..., 98:104].mean() < -0.5
    assert lit[..., 98:104].mean().item() == pytest.approx(plain[..., 98:104].mean().item(), rel=0.2)
