"""Which cases a fold trains and validates on."""

from collections.abc import Collection
from pathlib import Path

from nnunetv2.utilities.crossval_split import generate_crossval_split

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.groups import GROUPS_FILE, assign_groups
from nnunetv2_swinmamba.files.json_files import write_json
from nnunetv2_swinmamba.files.splits import SPLITS_FILE, Fold, check_held_out, read_splits, same_cases
from nnunetv2_swinmamba.training.guards.data import raw_folder_of

_STOCK_FOLDS, _STOCK_SEED = 5, 12345  # what nnU-Net makes for a data set that brings no folds


def current_folds(preprocessed: Path, cases: Collection[str]) -> list[Fold]:
    """The data set's folds. nnU-Net copies the raw folder's once, and would never look at them again."""
    raw = raw_folder_of(preprocessed)
    copy = preprocessed / SPLITS_FILE
    original = read_splits(raw / SPLITS_FILE) if raw and (raw / SPLITS_FILE).exists() else None
    if not copy.exists():
        if original is None and len(cases) < _STOCK_FOLDS:
            raise InputError(f"{len(cases)} cases are too few for nnU-Net's folds. Write a {SPLITS_FILE}.")
        folds = original or [
            Fold(**fold) for fold in generate_crossval_split(sorted(cases), _STOCK_SEED, _STOCK_FOLDS)
        ]
        write_json(copy, [fold.model_dump() for fold in folds])
    folds = read_splits(copy)
    if original and not (len(original) == len(folds) and all(map(same_cases, original, folds))):
        raise InputError(
            f"The {SPLITS_FILE} in {raw} differs from the one in {preprocessed}. "
            "Delete the one that you do not mean."
        )
    return folds


def checked_fold(preprocessed: Path, cases: Collection[str], number: int) -> Fold:
    """Refuses a fold that does not exist, for which nnU-Net would make a random one, or that leaks."""
    folds = current_folds(preprocessed, cases)
    raw = raw_folder_of(preprocessed)
    if number not in range(len(folds)):
        raise InputError(
            f"There is no fold {number}: this data set has {len(folds)} folds, 0 to {len(folds) - 1}."
        )
    groups = {}
    if raw and (raw / GROUPS_FILE).exists():
        groups = assign_groups(raw / GROUPS_FILE, {case: [case] for case in cases})
    check_held_out(folds[number], cases, groups, f"Fold {number} of {preprocessed / SPLITS_FILE}")
    return folds[number]
