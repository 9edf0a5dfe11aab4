"""From a converted data set to a row of the paper's table."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from nnunetv2.utilities.find_objects import recursive_find_trainer_class_by_name

from dataset_conversion.errors import InputError
from dataset_conversion.json_files import read_json
from dataset_conversion.nnunet_folders import find_dataset, nnunet_root
from nnunetv2_swinmamba.evaluation.folds import evaluate_folds
from nnunetv2_swinmamba.evaluation.report import write_report
from nnunetv2_swinmamba.evaluation.results import Evaluation
from nnunetv2_swinmamba.settings import parse_settings
from nnunetv2_swinmamba.training import presets
from nnunetv2_swinmamba.training.guarded import GuardedTrainer
from nnunetv2_swinmamba.training.guards import count_folds
from nnunetv2_swinmamba.training.plans import STOCK_PLANS, plans_path, write_plans
from nnunetv2_swinmamba.workflows.nnunet_steps import plan_and_preprocess, train_fold


def _check_request(raw: Path, trainer: str, plans: str, overrides: Mapping[str, Any]) -> None:
    """What would otherwise fail only after hours of training."""
    dataset = read_json(raw / "dataset.json")
    if len(dataset["labels"]) != 2 or dataset["file_ending"] not in (".png", ".tif", ".bmp"):
        raise InputError(
            f"{raw.name} is not pictures of vessel against background. "
            "Train its folds with nnUNetv2_train, and score them with nnUNetv2_find_best_configuration."
        )
    if trainer not in presets.__all__:
        try:
            ours = issubclass(recursive_find_trainer_class_by_name(trainer), GuardedTrainer)
        except RuntimeError:
            raise InputError(
                f"nnU-Net knows no trainer {trainer}. Ours are {', '.join(presets.__all__)}."
            ) from None
        if overrides and not ours:
            raise InputError(f"{trainer} would ignore the settings {', '.join(overrides)}.")
    if overrides and plans == STOCK_PLANS:
        raise InputError("Settings need plans of their own: add --plans NAME.")
    parse_settings(overrides)


def cross_validate(
    dataset_id: int,
    trainer: str,
    plans: str,
    overrides: Mapping[str, Any],
    device: torch.device,
    report: Path | None,
) -> tuple[Evaluation, Path]:
    """Returns the held-out scores and the report's page."""
    raw = find_dataset("nnUNet_raw", dataset_id)
    nnunet_root("nnUNet_results")
    _check_request(raw, trainer, plans, overrides)
    plan_and_preprocess(dataset_id)
    plans_file = write_plans(dataset_id, plans, overrides) if overrides else plans_path(dataset_id, plans)
    if plans_file is None:
        raise InputError(f"There are no plans named {plans}. Write them with `swinmamba plan`.")
    folds = {
        fold: train_fold(dataset_id, fold, trainer, plans, device)
        for fold in range(count_folds(plans_file.parent))
    }
    evaluation = evaluate_folds(
        {fold: folder / "validation" for fold, folder in folds.items()}, raw / "labelsTr"
    )
    title = f"{raw.name}: {trainer}, {plans}"
    return evaluation, write_report(evaluation, report or folds[0].parent / "report", title)
