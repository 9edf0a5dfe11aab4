"""Scoring a set of predictions, one case in memory at a time."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from nnunetv2_swinmamba.errors import InputError, raise_all
from nnunetv2_swinmamba.evaluation.cases import Case, CaseFinder, raw_dataset_of
from nnunetv2_swinmamba.evaluation.metrics import score_masks
from nnunetv2_swinmamba.evaluation.results import Evaluation, ScoredCase
from nnunetv2_swinmamba.files.classes import parse_classes
from nnunetv2_swinmamba.files.groups import GROUPS_FILE, assign_groups, groups_file
from nnunetv2_swinmamba.files.masks import read_field_of_view
from nnunetv2_swinmamba.files.names import stem


class PartlyScoredError(InputError):
    """Memory did not suffice for some cases. `evaluation` holds the others' scores."""

    def __init__(self, message: str, evaluation: Evaluation) -> None:
        super().__init__(message)
        self.evaluation = evaluation


def evaluate_folders(
    predictions: Path,
    references: Path,
    *,
    compare: Path | None = None,
    field_of_view: Path | None = None,
    images: Path | None = None,
    groups: str | Path | None = None,
    classes: str | None = None,
) -> Evaluation:
    """Score predicted masks against their references. Files pair by name.

    Args:
        predictions: A folder of masks, the output folder of `swinmamba predict`, or one file.
        references: The ground truth, as a folder or one file. If it is a raw data set's labelsTr, that data
            set gives the default `images` and `groups`.
        compare: Other predictions of the same cases, for a paired difference.
        field_of_view: The part to score: one mask for all cases, or a folder with one for each.
        images: The images, for the report's pictures.
        groups: Each case's patient: a regular expression, or a JSON file of {case: group}.
        classes: For several, each one's value or colour in the references: "artery=#ff0000,vein=#0000ff".

    Raises:
        InputError: It names every file that is unpaired, unreadable or of the wrong size.

    Example:
        >>> evaluate_folders(Path("out"), Path("labels")).mean["dice"]
    """
    finder = CaseFinder(references, parse_classes(classes) if classes else None)
    cases = finder.find(predictions, compare, field_of_view, images)
    problems = finder.problems
    if (dataset := raw_dataset_of(references)) and (dataset / GROUPS_FILE).is_file():
        finder.input_files.add(dataset / GROUPS_FILE)
        groups = dataset / GROUPS_FILE if groups is None else groups
    if groups is not None:
        finder.input_files.update(filter(None, [groups_file(groups)]))
        try:
            cases = _with_groups(cases, groups, references)
        except InputError as error:
            problems.append(str(error).replace("\n", "\n  "))

    scored, too_large = [], []
    for case in tqdm(cases, desc="Scoring", unit="image", disable=None, leave=False):
        try:
            masks = _read_and_check(case, problems)
            if not problems:
                scored.append(_score(case, masks))
        except MemoryError:
            too_large.append(case)
    out_of_memory = [f"{case.prediction}: there is not enough memory for it" for case in too_large]
    if problems or not scored:
        raise_all("Nothing was scored, because of these files:", [*dict.fromkeys(problems), *out_of_memory])
    evaluation = Evaluation(
        tuple(scored),
        len(finder.reference_files) - len(cases),
        frozenset(finder.input_files),
        tuple(case.name for case in too_large),
    )
    if too_large:
        raise PartlyScoredError("\n  ".join(["These files were not scored:", *out_of_memory]), evaluation)
    return evaluation


def _with_groups(cases: list[Case], rule: str | Path, references: Path) -> list[Case]:
    def names_of(case: Case) -> list[str]:
        own = [stem(case.reference), case.name] if groups_file(rule) else [case.name, stem(case.reference)]
        return [*own, case.reference.relative_to(references).as_posix()]

    group_of = assign_groups(rule, {case.name: names_of(case) for case in cases})
    return [replace(case, group=group_of[case.name]) for case in cases]


def _read_and_check(case: Case, problems: list[str]) -> dict[Path, np.ndarray]:
    arrays = {}
    mask_files = (case.reference, case.prediction, case.other_prediction, case.field_of_view)
    for path in filter(None, mask_files):
        try:
            arrays[path] = read_field_of_view(path) if path == case.field_of_view else case.read_labels(path)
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
    return arrays


def _score(case: Case, masks: dict[Path, np.ndarray]) -> ScoredCase:
    inside = masks[case.field_of_view] if case.field_of_view else None

    def scored(select: Callable[[np.ndarray], np.ndarray]) -> ScoredCase:
        predictions, reference = (
            filter(None, (case.prediction, case.other_prediction)),
            select(masks[case.reference]),
        )
        scores, *other = (score_masks(select(masks[path]), reference, inside) for path in predictions)
        return ScoredCase(case, scores, other[0] if other else None)

    by_class = {name: scored(partial(np.equal, number)) for number, name in enumerate(case.classes or (), 1)}
    return replace(scored(lambda labels: labels), by_class=by_class)


def _size(pixels: np.ndarray) -> str:
    return f"{pixels.shape[1]}×{pixels.shape[0]}"
