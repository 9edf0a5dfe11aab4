import os
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from skimage import data
from skimage.measure import label

from dataset_conversion.images import read_image
from dataset_conversion.masks import read_mask
from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.evaluation.metrics import score_masks
from nnunetv2_swinmamba.inference.model import SHIPPED_MODELS

NAMES = ["fundus", "octa"]


@pytest.mark.parametrize("name", NAMES)
def test_a_model_is_small_and_has_its_card(name):
    folder = SHIPPED_MODELS / name
    assert sum(file.stat().st_size for file in folder.iterdir()) <= 7e6
    (weights,) = folder.glob("*.safetensors")
    assert {tensor.dtype for tensor in load_file(weights).values()} == {torch.float16}
    assert "research use only" in (folder / "README.md").read_text(encoding="utf-8").lower()


@pytest.mark.parametrize("name", NAMES)
@torch.no_grad()
def test_a_model_keeps_its_answer_under_the_autocast_of_a_gpu(name):
    segmenter = Segmenter.load(name, device="cpu")
    (network,) = segmenter.model.networks.values()
    image = data.retina()[400:528, 250:378]
    tile = segmenter.preprocess(image if name == "fundus" else 255 - image)[0].transpose(0, 1)
    with torch.autocast("cpu", torch.float16):
        half = network(tile)
    assert (half.float().softmax(1) - network(tile).softmax(1)).abs().mean() < 2e-3


def test_fundus_finds_one_tree_in_another_cameras_photograph_at_any_size():
    segmenter = Segmenter.load("fundus", tile_step=1)
    photograph = Image.fromarray(data.retina())
    large, small = (segmenter(np.asarray(photograph.resize((side, side)))) for side in (2000, 500))
    for mask in (large, small):
        radius = np.hypot(*(np.indices(mask.shape) / len(mask) - 0.498))
        assert 0.04 < mask[radius < 0.49].mean() < 0.15
        assert mask[(radius > 0.48) & (radius < 0.495)].mean() < 0.06
        assert not mask[radius > 0.495].any()
        assert np.bincount(label(mask)[mask]).max() > 0.8 * mask.sum()
    assert score_masks(small, large.reshape(500, 4, 500, 4).mean((1, 3)) > 0.5)["dice"] > 0.85


@pytest.mark.skipif("SWINMAMBA_DATA" not in os.environ, reason="needs SWINMAMBA_DATA")
def test_octa_gives_the_score_that_its_card_counts():
    folder = Path(os.environ["SWINMAMBA_DATA"], "ROSSA/test")
    if not folder.is_dir():
        pytest.skip("needs ROSSA")
    scores = (Path(__file__).parents[1] / "benchmarks/scores/shipped-octa.csv").read_text().splitlines()
    case, _, _, dice, *_ = scores[1].split(",")
    mask = Segmenter.load("octa")(read_image(folder / f"image/{case}.png"))
    measured = score_masks(mask, read_mask(folder / f"label/{case}.png"))
    assert measured["dice"] == pytest.approx(float(dice), abs=2e-3)
