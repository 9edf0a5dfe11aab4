"""Scoring a set of predictions, one case in memory at a time."""

from pathlib import Path

import numpy as np
from tqdm import tqdm

from dataset_conversion.errors import InputError, raise_all
from dataset_conversion.masks import read_mask
from nnunetv2_swinmamba.evaluation.cases import SEVERAL_CLASSES_ADVICE, Case, CaseFinder, raw_dataset_of
from nnunetv2_swinmamba.evaluation.groups import with_groups
from nnunetv2_swinmamba.evaluation.metrics import score_masks
from nnunetv2_swinmamba.evaluation.results import Evaluation, ScoredCase


def evaluate_folders(
    predictions: Path,
    references: Path,
    *,
    compare: Path | None = None,
    field_of_view: Path | None = None,
    images: Path | None = None,
    groups: str | Path | None = None,
) -> Evaluation:
    """Each path is a folder or one file. `groups` is a regular expression, or the Path of a JSON file.

    If `references` is a raw data set's labelsTr, that data set gives the default images and groups.
    """
    finder = CaseFinder(references)
    cases = finder.find(predictions, compare, field_of_view, images)
    problems = finder.problems
    if (dataset := raw_dataset_of(references)) and (dataset / "groups.json").is_file():
        finder.input_files.add(dataset / "groups.json")
        groups = dataset / "groups.json" if groups is None else groups
    if isinstance(groups, Path):
        finder.input_files.add(groups)
    if groups is not None:
        try:
            cases = with_groups(cases, groups)
        except InputError as error:
            problems.append(str(error).replace("\n", "\n  "))

    scored = []
    for case in tqdm(cases, desc="Scoring", unit="image", disable=None, leave=False):
        masks = _read_and_check(case, problems)
        if not problems:
            scored.append(_score(case, masks))
    if any("not a mask of vessel" in problem for problem in problems):
        problems.append(SEVERAL_CLASSES_ADVICE)
    raise_all("Nothing was scored, because of these files:", list(dict.fromkeys(problems)))
    return Evaluation(tuple(scored), len(finder.reference_files) - len(scored), frozenset(finder.input_files))


def _read_and_check(case: Case, problems: list[str]) -> dict[Path, np.ndarray]:
    arrays = {}
    mask_files = (case.reference, case.prediction, case.other_prediction, case.field_of_view)
    for path in filter(None, mask_files):
        try:
            arrays[path] = read_mask(path)
        except InputError as error:
            problems.append(str(error))
    sizes = {path: _size(mask) for path, mask in arrays.items()}
    if case.image_files:
        try:
            sizes[case.image_files[0]] = _size(case.read_image())
        except InputError as error:
            problems.append(str(error))
    if expected := sizes.get(case.reference):
        problems += [
            f"{path} is {size} pixels, but {case.reference} is {expected}"
            for path, size in sizes.items()
            if size != expected
        ]
    if case.field_of_view in arrays and not arrays[case.field_of_view].any():
        problems.append(f"{case.field_of_view}: the field of view is empty; bright marks what is scored")
    return arrays


def _score(case: Case, masks: dict[Path, np.ndarray]) -> ScoredCase:
    inside = masks[case.field_of_view] if case.field_of_view else None
    predictions = filter(None, (case.prediction, case.other_prediction))
    return ScoredCase(
        case, *(score_masks(masks[path], masks[case.reference], inside) for path in predictions)
    )


def _size(pixels: np.ndarray) -> str:
    return f"{pixels.shape[1]}×{pixels.shape[0]}"
