"""nnU-Net's list of cross-validation folds, which users write and edit by hand."""

from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from nnunetv2_swinmamba.errors import InputError, some_of
from nnunetv2_swinmamba.files.json_files import read_json_as

SPLITS_FILE = "splits_final.json"


class Fold(BaseModel):
    train: Annotated[list[str], Field(min_length=1)]
    val: Annotated[list[str], Field(min_length=1)]


def read_splits(path: Path) -> list[Fold]:
    folds = read_json_as(path, list[Fold])
    if not folds:
        raise InputError(f"{path}: lists no folds")
    return folds


def same_cases(first: Fold, second: Fold) -> bool:
    return sorted(first.train) == sorted(second.train) and sorted(first.val) == sorted(second.val)


def check_held_out(fold: Fold, cases: Collection[str], groups: Mapping[str, str], where: str) -> None:
    """Refuse a fold whose validation score would not be that of unseen patients. `where` names it."""
    trained_groups = {groups[case] for case in fold.train if case in groups}
    faults = {
        "names cases that the data set does not have (a name has no extension)": {*fold.train, *fold.val}
        - set(cases),
        "validates on cases that it also trains on": set(fold.train) & set(fold.val),
        "validates on cases twice": {case for case, count in Counter(fold.val).items() if count > 1},
        "validates on cases whose group in groups.json it also trains on": {
            case for case in fold.val if groups.get(case) in trained_groups
        },
    }
    for fault, names in faults.items():
        if names:
            raise InputError(f"{where} {fault}: {some_of(sorted(names))}.")
