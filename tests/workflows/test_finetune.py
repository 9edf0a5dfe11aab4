import shutil

import pytest
import torch
from commands import edited_json, swinmamba

from nnunetv2_swinmamba.models.loading import load_model
from nnunetv2_swinmamba.training.guards import stepwise_trainer
from nnunetv2_swinmamba.training.trainer import nnUNetTrainerSWinMamba


def test_it_inherits_goes_on_after_a_kill_and_leaves_only_a_model(model, trained, tmp_path, monkeypatch):
    source, out = shutil.copytree(trained / "source", tmp_path / "source"), tmp_path / "new"
    command = "finetune", source / "images", source / "labels", "-m", model, "-o", out, "--steps"
    optimise, steps = nnUNetTrainerSWinMamba.optimise, []

    def killed_in_the_third_step(trainer, batch):
        steps.append(trainer.lr_scheduler.completed_steps)
        if len(steps) == 3:
            raise KeyboardInterrupt
        return optimise(trainer, batch)

    monkeypatch.setattr(stepwise_trainer, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(nnUNetTrainerSWinMamba, "optimise", killed_in_the_third_step)
    swinmamba(*command, 4, fails=True)
    assert "begun with other" in swinmamba(*command, 5, fails=True)
    for pattern in ("nnUNet_preprocessed/*/finetune.json", "nnUNet_results/*/*/plans.json"):
        with edited_json(next(out.glob(f"unfinished/{pattern}"))) as plans:  # as 0.3.0 wrote them
            del plans["configurations"]["2d"]["swinmamba_overrides"]["downscale"]
    output = swinmamba(*command, 4)
    assert steps == [0, 1, 2, 2, 3]
    assert "Training on 5 images" in output and "Before: Dice" in output and "After:  Dice" in output
    assert sorted(path.name for path in out.iterdir()) == ["fold_all.safetensors", "model.json"]
    assert "tree0" not in (out / "model.json").read_text()
    before, after = (next(iter(load_model(folder).networks.values())) for folder in (model, out))
    assert after.architecture == before.architecture
    for old, new in zip(before.parameters(), after.parameters(), strict=True):
        torch.testing.assert_close(new, old, atol=0.01, rtol=0)
    assert not torch.equal(before.head.seg_layers.weight, after.head.seg_layers.weight)
    assert "not an empty folder" in swinmamba(*command, 4, fails=True)


@pytest.mark.parametrize(("kept", "cause"), [("tree00.png", "no label has"), (None, "two patients")])
def test_bad_input_is_refused_before_anything_is_written(model, trained, tmp_path, kept, cause):
    source = shutil.copytree(trained / "source", tmp_path / "source")
    if kept:
        (source / "labels" / kept).unlink()
    command = "finetune", source / "images", source / "labels", "-m", model, "-o", tmp_path / "new"
    assert cause in swinmamba(*command, "--groups", "tree", fails=True)
    assert not (tmp_path / "new").exists()
