"""A model that holds a further network: the stored one, which tells arteries from veins."""

import shutil
import warnings
from dataclasses import replace

import numpy as np
import pytest
import torch
from commands import STORED, edited_json, swinmamba

from nnunetv2_swinmamba import InputError, Segmenter
from nnunetv2_swinmamba.models.export import export_model
from nnunetv2_swinmamba.models.loading import load_model
from nnunetv2_swinmamba.models.manifest import Modality
from nnunetv2_swinmamba.vessels.anatomy import ARTERY
from nnunetv2_swinmamba.vessels.connection import Limits
from nnunetv2_swinmamba.workflows.synthetic import write_angiograms

PICTURE = STORED / "version4/pictures/round.tif"
MODALITY = Modality(
    kind=None, side=100, thickness=5, tolerance=9, least_density=0.01, least_sharpness=0.1, least_confidence=0
)


@pytest.fixture
def layered():
    model = load_model(STORED / "version5/exported")
    return model.changed(field_diameter=112, modality=MODALITY, connection=Limits(island_share=2.0))


@pytest.fixture
def folder(layered, tmp_path):
    export_model(layered, tmp_path / "layered")
    return tmp_path / "layered"


def test_an_export_finds_the_same_anatomy(layered, folder, tmp_path):
    swinmamba("export", folder, "-o", tmp_path / "again")
    first, second = Segmenter.load(folder), Segmenter.load(tmp_path / "again")
    assert second.model.manifest.layers == list(second.model.layers) == ["artery_vein"]
    assert second.model.digest() == layered.digest()
    anatomy = second.anatomy(PICTURE)
    assert np.array_equal(anatomy.artery_vein, first.anatomy(PICTURE).artery_vein)
    assert ARTERY in anatomy.artery_vein
    assert not anatomy.artery_vein[~second(PICTURE)].any()
    assert anatomy.disc is None and anatomy.avascular_zone is None


def test_the_digest_covers_the_layers_weights(layered):
    digests = {layered.digest(), replace(layered, layers={}).digest()}
    with torch.no_grad():
        next(layered.layers["artery_vein"].network.parameters()).add_(1)
    assert len(digests | {layered.digest()}) == 3


@pytest.mark.parametrize("lost", ["artery_vein", "artery_vein/model.json", "artery_vein/fold_0.safetensors"])
def test_a_missing_layer_is_refused(folder, tmp_path, lost):
    (folder / lost).rename(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="artery_vein"):
        load_model(folder)


def test_a_layer_with_other_classes_is_refused(folder):
    shutil.move(folder / "artery_vein", folder / "disc")
    with edited_json(folder / "model.json") as manifest:
        manifest["layers"] = ["disc"]
    with pytest.raises(InputError, match=r"its disc needs .* the classes \['disc', 'fovea'\]"):
        load_model(folder)


def test_finetuning_inherits_the_layers_the_scale_and_the_checks(layered, folder, tmp_path, quick_planning):
    examples = write_angiograms(tmp_path / "examples", 2, 100, seed=0)
    with warnings.catch_warnings(action="error", category=FutureWarning):
        swinmamba("finetune", *examples, "-m", folder, "-o", tmp_path / "tuned", "--steps", 1)
    tuned = load_model(tmp_path / "tuned")
    assert tuned.digest() != layered.digest()
    assert tuned.layers["artery_vein"].digest() == layered.layers["artery_vein"].digest()
    for field in ("layers", "field_diameter", "modality", "connection"):
        assert getattr(tuned.manifest, field) == getattr(layered.manifest, field)
