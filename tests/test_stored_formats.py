"""What users stored with a release must open in every later one. Never regenerate these files.

`stored/version1` is a small model trained briefly on generated images, as a results folder and exported,
with one image and the probabilities that release 0.1.0 gave for it.
"""

from pathlib import Path

import numpy as np
import pytest
import torch

from dataset_conversion.images import read_image
from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.settings import recorded_settings
from nnunetv2_swinmamba.training.optimisation import build_optimizer

STORED = Path(__file__).parent / "stored" / "version1"


@pytest.mark.parametrize("model", ["results", "exported"])
def test_version_1_models_give_their_probabilities(model):
    segmenter = Segmenter.load(STORED / model, device="cpu", tile_step=0.5, mirror=False)
    probabilities = segmenter.segment(read_image(STORED / "image.png")).probabilities
    # nnU-Net adds up its tiles in float16.
    np.testing.assert_allclose(probabilities, np.load(STORED / "probabilities.npy"), atol=5e-3)


def test_a_version_1_run_continues_with_its_own_optimiser():
    model = Segmenter.load(STORED / "results", device="cpu").model
    settings = recorded_settings(model.description.planned())
    optimizer = build_optimizer(model.networks["0"], settings, torch.device("cpu"))
    checkpoint = torch.load(STORED / "results/fold_0/checkpoint_final.pth", weights_only=False)
    optimizer.load_state_dict(checkpoint["optimizer_state"])
    assert type(optimizer) is torch.optim.AdamW
    assert all(state["exp_avg"].shape == weight.shape for weight, state in optimizer.state.items())
