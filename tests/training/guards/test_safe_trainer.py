import re
import shutil
from pathlib import Path

import pytest
import torch
from commands import MODEL, edited_json, files_limited_to, snapshot, swinmamba
from trainers import PREPROCESSED, RAW, brief, trainer

from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.training import presets


def test_other_settings_are_refused_by_name_before_anything_is_written(workspace):
    swinmamba("plan", "-d", 1, "--name", "tiny", "--epochs", 9, "--set", "states=4", "--overwrite")
    before = sorted((workspace / MODEL).rglob("*")), snapshot(workspace / MODEL)
    for fold, resume in ((1, False), (0, True)):
        with pytest.raises(SystemExit, match=r"states \(was 8, now 4\).*epochs \(was 2, now 9\)"):
            trainer(fold, resume=resume)
    assert (sorted((workspace / MODEL).rglob("*")), snapshot(workspace / MODEL)) == before


def test_other_labels_or_folds_are_refused(workspace):
    shutil.rmtree(workspace / RAW)
    with edited_json(workspace / PREPROCESSED / "splits_final.json") as splits:
        splits.reverse()
    with edited_json(workspace / PREPROCESSED / "dataset.json") as dataset:
        dataset["labels"]["vein"] = 2
    with pytest.raises(SystemExit, match=r"labels.vein.*cases of the folds"):
        trainer(1)


def test_a_run_outlives_a_change_of_defaults(workspace, monkeypatch):
    monkeypatch.setattr(presets.nnUNetTrainerSWinMamba, "preset", {"states": 3})
    assert trainer(resume=True).settings.states == 8


def test_a_second_start_does_not_overwrite_the_first(workspace):
    before = snapshot(workspace / MODEL)
    with pytest.raises(SystemExit, match=r"Add --c to continue.*start anew"):
        trainer().run_training()
    assert snapshot(workspace / MODEL) == before


def test_a_fold_past_the_last_is_refused(workspace):
    for fold in (2, -1):
        with pytest.raises(SystemExit, match="has 2 folds"):
            trainer(fold)


def test_a_3d_configuration_is_refused(workspace):
    with edited_json(workspace / PREPROCESSED / "tiny.json") as plans:
        plans["configurations"]["3d_fullres"] = {"inherits_from": "2d", "patch_size": [32, 32, 32]}
    for configuration in ("3d_fullres", "3d_lowres"):
        with pytest.raises(SystemExit, match="2D network"):
            trainer(configuration=configuration)


def test_a_missing_gpu_names_the_option(workspace, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match="add -device cpu"):
        trainer(device="cuda")


def test_a_batch_smaller_than_the_gpu_count_is_refused(workspace, monkeypatch):
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 4)
    with pytest.raises(SystemExit, match="batch of 2 cannot be shared among 4"):
        trainer()


def test_a_second_training_of_a_running_fold_is_refused(workspace):
    first, refusals = brief(), []
    first.initialize()

    def start_another(*_):
        with pytest.raises(SystemExit, match="Another run is writing") as refusal:
            brief(resume=True).run_training()
        refusals.append(refusal)

    first.optimizer.register_step_post_hook(start_another)
    first.run_training()
    assert refusals and Segmenter.load(first.output_folder).model.networks


def test_a_start_clears_what_a_kill_left(workspace):
    training = brief()
    left = Path(training.output_folder, ".swinmamba-draft-a1b2c3d4")
    left.mkdir()
    training.run_training()
    assert not list(Path(training.output_folder_base).rglob(".*"))


def test_a_full_disk_is_one_line(workspace):
    training = brief()
    with (
        files_limited_to(60_000),
        pytest.raises(SystemExit, match=r"^Error: .*File too large.*checkpoint_best.pth'$"),
    ):
        training.run_training()


def test_a_gpu_without_fast_kernels_is_pointed_out_before_training(workspace, monkeypatch, capsys):
    training = brief()
    training.device = torch.device("meta")  # like Apple's GPU, it has only the reference
    training.initialize()
    assert re.search("no fast kernels.*-device cpu", capsys.readouterr().out)
