import shutil
from unittest.mock import Mock

import numpy as np
import torch
from commands import edited_json, paint, swinmamba
from PIL import Image
from saved_forms import turned

from nnunetv2_swinmamba.models.loading import load_model
from nnunetv2_swinmamba.training.guards import stepwise_trainer
from nnunetv2_swinmamba.training.trainer import nnUNetTrainerSWinMamba
from nnunetv2_swinmamba.workflows import nnunet_steps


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


def test_it_learns_from_the_edited_masks_alone(model, trained, tmp_path, monkeypatch):
    swinmamba("predict", trained / "source/images", "-m", model, "-o", tmp_path / "out")
    for name in ("tree01", "tree04"):
        paint(tmp_path / f"out/masks/{name}.png", 1)
    Image.open(tmp_path / "out/masks/tree02.png").convert("RGB").save(tmp_path / "out/masks/tree02.png")
    command = "finetune", "--corrected", tmp_path / "out", "-m", model, "-o", tmp_path / "new", "--steps", 1
    with monkeypatch.context() as killed:  # with too few images for nnU-Net's folds, it must still go on
        killed.setattr(nnunet_steps.planning, "preprocess", Mock(side_effect=KeyboardInterrupt))
        swinmamba(*command, fails=True)
    output = swinmamba(*command)
    assert "Training on 1 images. Held out: tree0" in output
    assert load_model(tmp_path / "new").digest() != load_model(model).digest()


def test_images_without_a_label_are_left_out_and_counted(model, trained, tmp_path, monkeypatch):
    source = shutil.copytree(trained / "source", tmp_path / "source")
    (source / "labels/tree00.png").unlink()
    monkeypatch.setattr("nnunetv2_swinmamba.workflows.finetune._train", lambda _, before, *__: before.model)
    output = swinmamba("finetune", source / "images", source / "labels", "-m", model, "-o", tmp_path / "new")
    assert "Using 5 images. 1 more have no label." in output and "Training on 4 images" in output


def test_bad_input_is_refused_before_anything_is_written(model, trained, tmp_path):
    images, labels = (
        shutil.copytree(trained / "source" / name, tmp_path / name) for name in ("images", "labels")
    )

    def refusal(*arguments):
        return swinmamba("finetune", *arguments, "-m", model, "-o", tmp_path / "new", fails=True)

    assert "two patients" in refusal(images, labels, "--groups", "tree")
    assert "Give either" in refusal(images) and "Give either" in refusal(
        images, labels, "--corrected", labels
    )
    turned(images / "tree00.png", np.array(Image.open(images / "tree00.png")), 6)
    assert "EXIF turn" in refusal(images, labels)
    assert not (tmp_path / "new").exists()
