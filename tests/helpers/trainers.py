"""Trainers on the `workspace` fixture, built as nnUNetv2_train builds them."""

import torch
from commands import TINY, TRAINER
from nnunetv2.run.run_training import get_trainer_from_args, maybe_load_checkpoint

from nnunetv2_swinmamba.training.plans import write_plans

RAW, PREPROCESSED = "nnUNet_raw/Dataset001_Trees", "nnUNet_preprocessed/Dataset001_Trees"
BRIEF = TINY | {"widths": [8, 16], "block_stages": [1], "epochs": 1, "iterations": 2}


def trainer(fold=0, plans="tiny", name=TRAINER, configuration="2d", device="cpu", resume=False, weights=None):
    built = get_trainer_from_args("1", configuration, fold, name, plans, resume, torch.device(device))
    maybe_load_checkpoint(built, resume, False, weights and str(weights))
    return built


def brief(name=TRAINER, resume=False, weights=None, plans="brief", **overrides):
    write_plans(1, plans, BRIEF | overrides)
    return trainer(plans=plans, name=name, resume=resume, weights=weights)
