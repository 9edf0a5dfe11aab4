"""Each recipe from the public data to its model, on a few images and for a few steps."""

import importlib
import sys
from pathlib import Path
from types import SimpleNamespace

import assemble
import public_data
import pytest
import safetensors.torch
import steps
import torch
from commands import STORED
from nnunetv2.training.logging.nnunet_logger import MetaLogger

from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.models.kinds import WEIGHTS, KindClassifier
from nnunetv2_swinmamba.models.loading import SHIPPED_MODELS, load_model
from nnunetv2_swinmamba.training.plans import write_plans

RECIPES = sorted(
    file.stem
    for file in Path(steps.__file__).parent.glob("*.py")
    if b"parser_for(__doc__)" in file.read_bytes()
)
SCHEDULE = {"epochs": 1, "iterations": 2, "validation_iterations": 1, "batch_size": 1, "patch_size": 64}
CONSTANTS = {"FIELD_DIAMETER": 320, "STEPS": 3}


def write_brief_plans(dataset_id, name, settings):
    write_plans(dataset_id, name, settings | SCHEDULE)


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """Shared, so that a recipe that needs another's model does not train it again."""
    return tmp_path_factory.mktemp("recipes")


@pytest.fixture
def run(real_data, quick_planning, work, monkeypatch):
    def first_only(listing):
        def shortened(*arguments, **options):
            found = listing(*arguments, **options)
            if isinstance(found, Path):
                return SimpleNamespace(glob=lambda pattern: sorted(found.glob(pattern))[:1])
            return found[:1] if isinstance(found, list) else found

        return shortened

    def run_recipe(name, *options):
        recipe = importlib.import_module(name)
        for key, value in list(vars(recipe).items()):
            if callable(value) and value.__module__ == public_data.__name__:
                monkeypatch.setattr(recipe, key, first_only(value))
            elif key in CONSTANTS:
                monkeypatch.setattr(recipe, key, CONSTANTS[key])
        monkeypatch.setattr(sys, "argv", [name, str(work), "--device", "cpu", *map(str, options)])
        recipe.main()

    monkeypatch.setenv("SWINMAMBA_DATA", str(real_data))
    monkeypatch.setattr(steps, "write_plans", write_brief_plans)
    monkeypatch.setattr(MetaLogger, "plot_progress_png", lambda *_: None)
    threads = torch.get_num_threads()
    yield run_recipe
    torch.set_num_threads(threads)


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_leaves_a_model_that_loads(run, work, name, monkeypatch):
    if name == "artery_vein":
        run("fundus")  # which finds no vessel yet
        monkeypatch.setattr(Segmenter, "__call__", lambda _, file: public_data.vessel_classes(file) > 0)
    options = {"artery_vein": ("--start", work / "fundus"), "coronary": ("--teachers", SHIPPED_MODELS)}
    run(name, *options.get(name, ()))
    if name == "kinds":
        safetensors.torch.load_model(KindClassifier(), work / WEIGHTS.name)
    elif (manifest := load_model(work / name).manifest).modality:
        assert manifest.modality.kind == name
    else:  # a layer
        assert manifest.field_diameter and "_".join(manifest.description.classes).startswith(name)


def test_a_model_is_assembled_with_its_layers(tmp_path, monkeypatch):
    parts = STORED / "version4/exported", STORED / "version5/exported/artery_vein"
    monkeypatch.setattr(sys, "argv", ["assemble", *map(str, parts), "-o", str(tmp_path)])
    assemble.main()
    assert list(load_model(tmp_path).layers) == ["artery_vein"]
