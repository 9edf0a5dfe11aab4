import json
import shutil

import pytest
import torch
from commands import MODEL, TINY, TRAINER, edited_json, swinmamba
from trainers import PREPROCESSED, RAW

from nnunetv2_swinmamba import InputError, Segmenter
from nnunetv2_swinmamba.workflows import nnunet_steps


def test_crossval_goes_on_where_it_stopped(workspace):
    finished = (workspace / MODEL / "fold_0" / "checkpoint_final.pth").read_bytes()
    output = swinmamba("crossval", "-d", 1, "--plans", "tiny", "--device", "cpu")
    assert (workspace / MODEL / "fold_0" / "checkpoint_final.pth").read_bytes() == finished
    assert len(json.loads((workspace / MODEL / "report" / "scores.json").read_text())["cases"]) == 6
    assert "report.html" in output
    assert "--plans NAME" in swinmamba("crossval", "-d", 1, "--epochs", 1, fails=True)
    assert "no plans named" in swinmamba("crossval", "-d", 1, "--plans", "other", fails=True)


def test_crossval_plans_without_augmentation_workers_and_from_files_with_a_byte_order_mark(
    workspace, monkeypatch
):
    monkeypatch.setenv("nnUNet_n_proc_DA", "0")
    shutil.rmtree(workspace / PREPROCESSED)
    for file in (workspace / RAW).glob("*.json"):
        file.write_text(file.read_text(), encoding="utf-8-sig")
    settings = (f"--set={key}={value}" for key, value in (TINY | {"epochs": 1, "iterations": 1}).items())
    assert "Mean of 6 images" in swinmamba(
        "crossval", "-d", 1, "--plans", "new", "--device", "cpu", *settings
    )


@pytest.mark.parametrize(("count", "cause"), [("6", "numTraining='6'"), (7, "7 cases, but 6")])
def test_a_wrong_number_of_cases_gets_one_line(workspace, count, cause):
    with edited_json(workspace / RAW / "dataset.json") as dataset:
        dataset["numTraining"] = count
    assert cause in swinmamba("crossval", "-d", 1, "--plans", "tiny", fails=True)


def test_a_fold_that_cannot_be_predicted_is_not_scored_by_other_masks(workspace, monkeypatch):
    def refuse(*_):
        raise InputError("this image is unusable")

    monkeypatch.setattr(Segmenter, "__call__", refuse)
    assert "unusable" in swinmamba("crossval", "-d", 1, "--plans", "tiny", "--device", "cpu", fails=True)


def test_the_card_that_was_asked_for_is_trained_on(workspace, monkeypatch):
    cards = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "set_device", cards.append)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    monkeypatch.setattr(nnunet_steps, "maybe_load_checkpoint", lambda built, *_: cards.append(built.device))
    nnunet_steps.train_only(1, 0, TRAINER, "tiny", torch.device("cuda:1"))
    assert cards == [torch.device("cuda:1")] * 2


def test_a_trainer_that_would_ignore_the_plans_settings_is_refused(workspace):
    assert "would ignore" in swinmamba(
        "crossval", "-d", 1, "--plans", "tiny", "--trainer", "nnUNetTrainer", fails=True
    )
