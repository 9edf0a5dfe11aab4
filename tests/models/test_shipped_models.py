import csv
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from skimage import data
from skimage.measure import label

from nnunetv2_swinmamba import Segmenter, SWinMambaUNet
from nnunetv2_swinmamba.evaluation.metrics import score_masks
from nnunetv2_swinmamba.files.images import read_image
from nnunetv2_swinmamba.files.masks import read_mask
from nnunetv2_swinmamba.models.loading import SHIPPED_MODELS

NAMES = ["fundus", "octa"]


@pytest.mark.parametrize("name", NAMES)
def test_a_model_is_small_and_has_its_card(name):
    folder = SHIPPED_MODELS / name
    assert sum(file.stat().st_size for file in folder.iterdir()) <= 7e6
    (weights,) = folder.glob("*.safetensors")
    assert {tensor.dtype for tensor in load_file(weights).values() if tensor.is_floating_point()} == {
        torch.float16
    }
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


@pytest.mark.parametrize(
    ("name", "image", "reference"),
    [
        ("fundus", "CHASEDB1/{}.jpg", "CHASEDB1/{}_1stHO.png"),
        ("octa", "ROSSA/test/image/{}.png", "ROSSA/test/label/{}.png"),
    ],
)
def test_a_model_gives_the_score_that_its_card_counts(real_data, name, image, reference):
    with (Path(__file__).parents[2] / f"benchmarks/scores/shipped-{name}.csv").open() as file:
        recorded = next(csv.DictReader(file))
    mask = Segmenter.load(name)(read_image(real_data / image.format(recorded["case"])))
    measured = score_masks(mask, read_mask(real_data / reference.format(recorded["case"])))
    for score in ("dice", "cldice"):
        assert measured[score] == pytest.approx(float(recorded[score]), abs=2e-3)


@torch.no_grad()
def test_the_fundus_weights_load_only_into_a_network_that_computes_what_they_learned():
    weights = load_file(SHIPPED_MODELS / "fundus/fold_0.safetensors")
    with pytest.raises(RuntimeError, match="trained with local_contrast=True"):
        SWinMambaUNet(3, 2).load_state_dict(weights, strict=False)
    network, images = SWinMambaUNet(3, 2, local_contrast=True), torch.randn(1, 3, 64, 64)
    network.load_state_dict(weights)
    torch.testing.assert_close(
        network.forward(images), Segmenter.load("fundus", device="cpu").model.networks["0"](images)
    )


def test_a_blank_image_has_no_vessels():
    for value in (0, 200):
        assert not Segmenter.load("octa")(np.full((300, 300), value, np.uint8)).any()
