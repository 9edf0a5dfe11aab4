"""What users stored with a release must open in every later one. Never regenerate these files.

Each folder of `stored` is a small model trained briefly on generated images, as a results folder and
exported, with the probabilities that its release gave for `image.png`. Version 1 is 0.1.0's,
2 is 0.2.0's, 3 is 0.3.0's and 4 is 0.4.0's.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from commands import snapshot, swinmamba

from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.files.images import read_image
from nnunetv2_swinmamba.models.settings import recorded_settings
from nnunetv2_swinmamba.training.muon import Muon
from nnunetv2_swinmamba.training.optimisation import build_optimizer

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize("version", ["version1", "version2", "version3", "version4"])
@pytest.mark.parametrize("model", ["results", "exported"])
def test_stored_models_give_their_probabilities(version, model):
    segmenter = Segmenter.load(STORED / version / model, device="cpu", tile_step=0.5, mirror=False)
    probabilities = segmenter.segment(read_image(STORED / "image.png")).probabilities
    # nnU-Net adds up its tiles in float16.
    np.testing.assert_allclose(probabilities, np.load(STORED / version / "probabilities.npy"), atol=5e-3)


@pytest.mark.parametrize(
    ("version", "kind"),
    [("version1", torch.optim.AdamW), ("version2", Muon), ("version3", Muon), ("version4", Muon)],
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


def test_a_stored_output_folder_is_continued_and_scored(tmp_path, monkeypatch):
    out = shutil.copytree(STORED / "version2/predicted", tmp_path / "out")
    monkeypatch.chdir(STORED)
    before = {path: content for path, content in snapshot(out).items() if path.suffix == ".png"}
    assert "1.0000" in swinmamba("evaluate", out, STORED / "version2/predicted/masks")
    swinmamba(
        "predict", "image.png", "-m", "version2/exported", "-o", out, "--probabilities", "--tile-step", 0.5
    )
    assert before.items() <= snapshot(out).items()
    assert json.loads((out / "prediction.json").read_text())["masks"] == {
        "image.png": str(STORED / "image.png")
    }
