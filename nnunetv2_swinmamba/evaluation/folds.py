"""Scoring the held-out predictions of a cross-validation."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from nnunetv2_swinmamba.errors import InputError, raise_all
from nnunetv2_swinmamba.evaluation.results import Evaluation
from nnunetv2_swinmamba.evaluation.scoring import evaluate_folders


def evaluate_folds(predictions_by_fold: Mapping[int, Path], references: Path) -> Evaluation:
    """One evaluation of all folds' cases, which also gives each fold's mean and the spread over folds.

    Args:
        predictions_by_fold: Each fold's folder of held-out masks, such as nnU-Net's `fold_0/validation`.
        references: The folder with the ground truth of all folds.

    Raises:
        InputError: A fold cannot be scored, or a case is held out in several folds.
    """
    if not predictions_by_fold:
        raise InputError("There are no folds to evaluate.")
    by_fold = {}
    problems = []
    for fold, predictions in sorted(predictions_by_fold.items()):
        try:
            by_fold[fold] = evaluate_folders(predictions, references)
        except InputError as error:
            problems.append(f"Fold {fold}: {error}")
    raise_all("Some folds cannot be scored.", problems)

    cases = tuple(
        replace(scored, case=replace(scored.case, fold=fold))
        for fold, evaluation in by_fold.items()
        for scored in evaluation.cases
    )
    folds_of = defaultdict(list)
    for scored in cases:
        folds_of[scored.case.reference].append(scored.case.fold)
    raise_all(
        "These cases would count more than once:",
        [f"{path} is held out in the folds {folds}" for path, folds in folds_of.items() if len(folds) > 1],
    )
    any_fold = by_fold[min(by_fold)]
    all_references = len(any_fold.cases) + any_fold.references_without_prediction
    input_files = frozenset(path for evaluation in by_fold.values() for path in evaluation.input_files)
    return Evaluation(cases, all_references - len(cases), input_files)
