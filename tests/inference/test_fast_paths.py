"""Each short cut of `predict` against the plain way."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from commands import read_table, swinmamba
from hypothesis import given
from hypothesis import strategies as st
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

from nnunetv2_swinmamba import Segmenter, SWinMambaUNet
from nnunetv2_swinmamba.inference.large_tiles import Tiling, predict_in_large_tiles
from nnunetv2_swinmamba.ops import norm
from nnunetv2_swinmamba.ops.cpu import norm as fused
from nnunetv2_swinmamba.ops.median import median_filter, plain_median_filter

TILING = Tiling.for_crops(256, 64)


@pytest.mark.parametrize(("precision", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 2**-7)])
def test_the_fused_norm_is_the_plain_one(precision, tolerance):
    torch.manual_seed(0)
    features, weight, bias = (30 + torch.randn(2, 32, 37, 45)).to(precision), torch.randn(32), torch.randn(32)
    expected = norm.normalise_and_activate(features.double(), weight, bias)
    result = fused.normalise_and_activate(features, weight, bias)
    torch.testing.assert_close(result.double(), expected, rtol=tolerance, atol=tolerance)


def test_the_fast_median_is_the_plain_one():
    maps = torch.randn(2, 3, 20, 25, generator=torch.Generator().manual_seed(0))
    assert torch.equal(median_filter(maps, 7), plain_median_filter(maps, 7))


def test_the_network_predicts_what_it_computes_in_training():
    torch.manual_seed(0)
    network, images = (
        SWinMambaUNet(1, 2, widths=(16, 32), block_stages=(1,), local_contrast=True),
        torch.randn(2, 1, 70, 20),
    )
    with torch.no_grad():
        predicted = network(images)
    torch.testing.assert_close(predicted, network(images), rtol=1e-4, atol=1e-4)


def test_preprocessing_is_nnunets(model):
    segmenter = Segmenter.load(model)
    description = segmenter.model.manifest.description
    image = np.pad(np.random.default_rng(0).integers(0, 256, (40, 50), np.uint8), ((3, 0), (5, 9)))
    plans = PlansManager(description.plans)
    configuration = plans.get_configuration("2d")
    expected, *_ = configuration.preprocessor_class(verbose=False).run_case_npy(
        image[None, None], None, {"spacing": (999, 1, 1)}, plans, configuration, description.dataset
    )
    np.testing.assert_allclose(segmenter.preprocess(image).data, expected[:, 0], atol=1e-6)


@given(st.integers(1, 3000), st.integers(1, 1200))
def test_large_tiles_cover_each_pixel_once_in_bounded_pieces(height, width):
    image, sides = torch.rand(2, height, width), []
    (result,) = predict_in_large_tiles(
        lambda tiles: sides.extend(tiles.shape) or tiles, [image], 2, TILING, 0
    )
    torch.testing.assert_close(result, image)
    assert max(sides) <= 384


def test_tiles_that_disagree_leave_no_seam():
    levels = iter(range(9))
    (result,) = predict_in_large_tiles(
        lambda tiles: tiles + next(levels), [torch.zeros(1, 4, 1024)], 1, TILING, 0
    )
    assert result.max() == 2
    assert result.diff().abs().max() < 0.08


def test_parts_share_a_cohort_and_end_with_one_table(model, unseen, tmp_path):
    for part in (1, 0):
        output = swinmamba(
            "predict", unseen, "-m", model, "-o", tmp_path / "out", "--num-parts", 2, "--part-id", part
        )
        assert "masks: 1." in output
    assert [row["image"] for row in read_table(tmp_path / "out/images.csv")] == ["tree00", "tree01"]


def test_predict_imports_neither_torchs_compiler_nor_nnunets_predictor(model, unseen, tmp_path):
    script = (
        "import sys; from nnunetv2_swinmamba.cli import main; main(standalone_mode=False);"
        "assert not {'torch._dynamo', 'nnunetv2.inference', 'SimpleITK', 'pandas'} & set(sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", script, "predict", unseen, "-m", model, "-o", tmp_path / "out"], check=True
    )


@pytest.mark.parametrize(
    ("side", "lengths"), [(200, [200]), (300, [256, 256]), (320, [320]), (1024, [384] * 3)]
)
def test_tiles_need_no_padding_beyond_a_crop(side, lengths):
    assert [len(weights) for _, weights in TILING.spans(side)] == lengths
