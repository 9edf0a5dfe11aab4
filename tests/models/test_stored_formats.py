"""What users stored with a release must open in every later one. Never regenerate these files.

Each folder of `stored` is a small model trained briefly on generated images, as a results folder and
exported, with the probabilities that its release gave for `image.png`. Version 1 is 0.1.0's,
2 is 0.2.0's, 3 is 0.3.0's, 4 is 0.4.0's and 5 is 0.5.0's, which is lean and exported with a layer.
"""

import numpy as np
import pytest
import torch
from commands import STORED

from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.files.images import read_image
from nnunetv2_swinmamba.models.settings import recorded_settings
from nnunetv2_swinmamba.training.muon import Muon
from nnunetv2_swinmamba.training.optimisation import build_optimizer


@pytest.mark.parametrize("version", ["version1", "version2", "version3", "version4", "version5"])
@pytest.mark.parametrize("model", ["results", "exported"])
def test_stored_models_give_their_probabilities(version, model):
    segmenter = Segmenter.load(STORED / version / model, device="cpu", tile_step=0.5, mirror=False)
    probabilities = segmenter.segment(read_image(STORED / "image.png")).probabilities
    # nnU-Net adds up its tiles in float16.
    np.testing.assert_allclose(probabilities, np.load(STORED / version / "probabilities.npy"), atol=5e-3)


@pytest.mark.parametrize(
    ("version", "kind"),
    [("version1", torch.optim.AdamW), *((f"version{number}", Muon) for number in (2, 3, 4, 5))],
)
def test_a_stored_run_continues_with_its_own_optimiser(version, kind):
    results = STORED / version / "results"
    model = Segmenter.load(results, device="cpu").model
    network, settings = (
        model.networks["0"],
        recorded_settings(model.manifest.description.planned.model_dump()),
    )
    optimizer = build_optimizer(network, settings, torch.device("cpu"))
    checkpoint = torch.load(results / "fold_0/checkpoint_final.pth", weights_only=False)
    optimizer.load_state_dict(checkpoint["optimizer_state"])
    assert type(optimizer) is kind
    for weight in network.parameters():
        state = optimizer.state[weight]
        assert {state[name].shape for name in state if name != "step"} == {weight.shape}
        weight.grad = torch.ones_like(weight)
    optimizer.step()
    steps = settings.epochs * settings.iterations
    assert {optimizer.state[weight]["step"].item() for weight in network.parameters()} == {steps + 1}
