"""Seeded cross-validation folds that keep each group's cases together."""

from collections.abc import Mapping

import numpy as np
from sklearn.model_selection import GroupKFold

from nnunetv2_swinmamba.errors import InputError

_SEED = 12345


def grouped_folds(groups: Mapping[str, str], folds: int) -> list[dict[str, list[str]]]:
    """From {case: group} to the content of nnU-Net's splits_final.json."""
    cases = np.array(sorted(groups))
    names, indices = np.unique([groups[case] for case in cases], return_inverse=True)
    if not 2 <= folds <= len(names):
        raise InputError(
            f"cannot make {folds} folds of {len(cases)} images in {len(names)} groups: "
            "--folds must be at least 2, and each fold needs a group of its own"
        )
    # GroupKFold's own shuffle gives up balancing the folds' sizes, so shuffle the groups' numbers instead.
    shuffled = np.random.RandomState(_SEED).permutation(len(names))[indices]
    return [
        {"train": cases[train].tolist(), "val": cases[val].tolist()}
        for train, val in GroupKFold(folds).split(cases, groups=shuffled)
    ]
