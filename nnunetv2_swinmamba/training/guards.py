"""Checks that keep a training start from harming what an earlier one stored."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dataset_conversion.errors import InputError
from dataset_conversion.json_files import read_json
from nnunetv2_swinmamba.settings import OVERRIDES_KEY, RECORD_KEY, recorded_settings

SPLITS = "splits_final.json"


def _differences(stored: Any, wanted: Any, name: str = "") -> Iterator[str]:
    if isinstance(stored, Mapping) and isinstance(wanted, Mapping):
        for key in {**stored, **wanted}:
            yield from _differences(stored.get(key), wanted.get(key), f"{name}.{key}" if name else key)
    elif stored != wanted and repr(stored) != repr(wanted):  # NaN differs from itself
        yield f"{name} (was {stored}, now {wanted})"


def _comparable(plans: Mapping[str, Any]) -> dict[str, Any]:
    """Each fact once, under its short name."""
    configuration = next(iter(plans["configurations"].values()))
    settings = recorded_settings(configuration).as_json() if RECORD_KEY in configuration else {}
    facts = {**plans, **settings, **configuration}
    repeated = ("configurations", "continue_training", "architecture", OVERRIDES_KEY, RECORD_KEY)
    return {key: value for key, value in facts.items() if key not in repeated}


def check_same_experiment(results: Path, preprocessed: Path, plans: Mapping, dataset_json: Mapping) -> None:
    """All folds share one plans.json and dataset.json, which nnU-Net overwrites at every start."""
    differences: list[str] = []
    if (results / "plans.json").exists():
        differences += _differences(_comparable(read_json(results / "plans.json")), _comparable(plans))
    if (results / "dataset.json").exists():
        stored = read_json(results / "dataset.json")
        for key in ("channel_names", "labels", "regions_class_order", "file_ending", "numTraining"):
            differences += _differences(stored.get(key), dataset_json.get(key), key)
    if (results / SPLITS).exists() and (preprocessed / SPLITS).exists():
        folds = zip(read_json(results / SPLITS), read_json(preprocessed / SPLITS), strict=False)
        if any(set(old[part]) != set(new[part]) for old, new in folds for part in ("train", "val")):
            differences.append(f"the cases of the folds in {SPLITS}")
    if differences:
        raise InputError(
            f"{results} was started with other settings or data: {'; '.join(differences)}. "
            "Restore them, or give the new experiment its own name with `swinmamba plan --name`, "
            "or move that folder away."
        )


def count_folds(preprocessed: Path) -> int:
    return len(read_json(preprocessed / SPLITS)) if (preprocessed / SPLITS).exists() else 5  # nnU-Net's own


def check_fold_exists(preprocessed: Path, fold: int | str) -> None:
    """For a fold past the last, nnU-Net would make a random split that ignores patients."""
    count = count_folds(preprocessed)
    if fold != "all" and fold not in range(count):
        raise InputError(f"There is no fold {fold}: this data set has {count} folds, 0 to {count - 1}.")


def check_no_checkpoints(fold_folder: Path) -> None:
    if any(fold_folder.glob("checkpoint_*.pth")):
        raise InputError(
            f"{fold_folder} already holds checkpoints. Add --c to continue that run or --val to validate it. "
            "To start anew, move or delete that folder."
        )
