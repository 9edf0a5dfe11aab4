"""From a converted data set to a row of the paper's table."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager
from PIL import Image

from nnunetv2_swinmamba.errors import InputError, some_of
from nnunetv2_swinmamba.evaluation.folds import evaluate_folds
from nnunetv2_swinmamba.evaluation.report import write_report
from nnunetv2_swinmamba.evaluation.results import Evaluation
from nnunetv2_swinmamba.files.atomic import draft_of
from nnunetv2_swinmamba.files.dataset_json import DATASET_FILE, read_dataset_json
from nnunetv2_swinmamba.files.images import read_channel_files
from nnunetv2_swinmamba.files.json_files import resave_as_plain_json
from nnunetv2_swinmamba.files.locks import locked
from nnunetv2_swinmamba.files.nnunet_folders import find_dataset, nnunet_root
from nnunetv2_swinmamba.files.splits import SPLITS_FILE, read_splits
from nnunetv2_swinmamba.inference.segmenter import Segmenter
from nnunetv2_swinmamba.models.settings import parse_settings
from nnunetv2_swinmamba.training.guards.data import current_digests, raw_files
from nnunetv2_swinmamba.training.guards.experiment import check_same_experiment, record_data
from nnunetv2_swinmamba.training.guards.folds import checked_fold, current_folds
from nnunetv2_swinmamba.training.guards.safe_trainer import SafeTrainer
from nnunetv2_swinmamba.training.plans import STOCK_PLANS, overrides_of, plans_path, read_plans, write_plans
from nnunetv2_swinmamba.workflows.nnunet_steps import plan_and_preprocess, train_only, trainer_named


def cross_validate(
    dataset_id: int,
    trainer: str,
    plans: str,
    overrides: Mapping[str, Any],
    device: torch.device,
    report: Path | None,
) -> tuple[Evaluation, Path]:
    """Returns the held-out scores and the report's page. All that can be refused is, before any training."""
    raw = find_dataset("nnUNet_raw", dataset_id)
    results = nnunet_root("nnUNet_results") / raw.name / f"{trainer}__{plans}__2d"
    preprocessed = nnunet_root("nnUNet_preprocessed") / raw.name
    is_ours = issubclass(trainer_named(trainer), SafeTrainer)
    if not is_ours:
        _refuse_unread_settings(trainer, overrides)
    _check_request(raw, plans, overrides)
    for name in (DATASET_FILE, SPLITS_FILE, f"{STOCK_PLANS}.json", f"{plans}.json"):
        for file in filter(Path.exists, (raw / name, preprocessed / name)):
            resave_as_plain_json(file)
    plan_and_preprocess(dataset_id)
    plans_file = write_plans(dataset_id, plans, overrides) if overrides else plans_path(dataset_id, plans)
    if plans_file is None:
        raise InputError(f"There are no plans named {plans}. Write them with `swinmamba plan`.")
    planned = PlansManager(read_plans(plans_file))
    digests = current_digests(preprocessed, planned, "2d")
    fold_count = _check_folds(preprocessed, digests)
    if not is_ours:  # ours do this themselves
        _refuse_unread_settings(trainer, overrides_of(planned.get_configuration("2d").configuration))
        with locked(results, wait=True):
            check_same_experiment(results, preprocessed, digests)
            record_data(results, preprocessed, digests)

    masks = {}
    for fold in range(fold_count):
        trained = train_only(dataset_id, fold, trainer, plans, device)
        folder = Path(trained.output_folder)
        if not (folder / "validation" / "summary.json").exists():
            trained.perform_actual_validation()
        masks[fold] = _predict_held_out(folder, raw, checked_fold(preprocessed, digests, fold).val, device)
    evaluation = evaluate_folds(masks, raw / "labelsTr")
    return evaluation, write_report(
        evaluation, report or results / "report", f"{raw.name}: {trainer}, {plans}"
    )


def _predict_held_out(fold: Path, raw: Path, cases: Sequence[str], device: torch.device) -> Path:
    """The folder with the masks that `swinmamba predict` gives."""
    files_of = raw_files(raw)
    folder = fold / "predicted"
    try:
        segmenter = Segmenter.load(fold, device=device)
    except InputError as error:
        raise InputError(
            f"{error}. To score nnU-Net's own masks, train the folds with nnUNetv2_train, and give each "
            "one's validation folder to `swinmamba evaluate`."
        ) from error
    for case in cases:
        mask = segmenter(read_channel_files(files_of[case][:-1]))
        with draft_of(folder / f"{case}.png") as draft:
            Image.fromarray(mask.astype(np.uint8)).save(draft)
    return folder


def _check_request(raw: Path, plans: str, overrides: Mapping[str, Any]) -> None:
    dataset = read_dataset_json(raw)
    has_plain_classes = "ignore" not in dataset.labels and all(
        isinstance(value, int) for value in dataset.labels.values()
    )
    if not has_plain_classes or dataset.file_ending not in (".png", ".tif", ".bmp"):
        raise InputError(
            f"{raw.name} is not pictures with plain classes. "
            "Train its folds with nnUNetv2_train, and score them with nnUNetv2_find_best_configuration."
        )
    if (raw / SPLITS_FILE).exists():
        read_splits(raw / SPLITS_FILE)
    if overrides and plans == STOCK_PLANS:
        raise InputError("Settings need plans of their own: add --plans NAME.")
    parse_settings(overrides)


def _refuse_unread_settings(trainer: str, overrides: Mapping[str, Any]) -> None:
    if overrides:
        raise InputError(
            f"{trainer} would ignore the settings {', '.join(overrides)}. For nnU-Net's own network and "
            "recipe on that schedule, use nnUNetTrainerSWinMamba_StockTrainer."
        )


def _check_folds(preprocessed: Path, cases: Mapping[str, str]) -> int:
    """Returns their number."""
    count = len(current_folds(preprocessed, cases))
    held_out = Counter(case for fold in range(count) for case in checked_fold(preprocessed, cases, fold).val)
    if repeated := sorted(case for case, times in held_out.items() if times > 1):
        raise InputError(
            f"{preprocessed / SPLITS_FILE} holds out cases in several folds: {some_of(repeated)}."
        )
    return count
