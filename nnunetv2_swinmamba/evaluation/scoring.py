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
from nnunetv2_swinmamba.evaluation.pixels import CaseReader, Pixels
from nnunetv2_swinmamba.evaluation.results import Evaluation, ScoredCase
from nnunetv2_swinmamba.files.classes import parse_classes
from nnunetv2_swinmamba.files.groups import GROUPS_FILE, assign_groups, groups_file
from nnunetv2_swinmamba.files.names import stem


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
    """Score predicted masks against their references. Files pair by name, and stacks frame by frame.

    Args:
        predictions: A folder of masks, the output folder of `swinmamba predict`, or one file.
        references: The ground truth, as a folder or one file. If it is a raw data set's labelsTr, that data
            set gives the default `images` and `groups`.
        compare: Other predictions of the same cases, for a paired difference.
        field_of_view: The part to score: one mask for all cases, or a folder with one for each.
        images: The images, for the report's pictures.
        groups: Each case's patient: a regular expression, a CSV of image and patient, or a JSON file.
        classes: For several, each one's value or colour in the references: "artery=#ff0000,vein=#0000ff".

    Raises:
        InputError: It names every file that is unpaired, unreadable or on another grid.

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

    reader = CaseReader()
    scored = []
    unlabelled_frames = finder.unlabelled_frames
    for case in tqdm(cases, desc="Scoring", unit="image", disable=None, leave=False):
        try:
            pixels = reader.read(case)
            if case.reference.length > 1 and not pixels.reference.any():  # nobody drew on this frame
                unlabelled_frames += 1
            elif not problems:
                scored.append(_score(case, pixels))
        except InputError as error:
            problems += str(error).splitlines()
        except MemoryError:
            problems.append(f"{case.predictions[0]}: there is not enough memory for it")
    if not problems and not scored:
        problems.append(f"{references}: every frame is empty")
    raise_all("Nothing was scored, because of these files:", list(dict.fromkeys(problems)))
    without_prediction = len(finder.reference_files) - len(cases)
    return Evaluation(tuple(scored), without_prediction, frozenset(finder.input_files), unlabelled_frames)


def _with_groups(cases: list[Case], rule: str | Path, references: Path) -> list[Case]:
    def names_of(case: Case) -> list[str]:
        own = [stem(case.reference.path), case.name]
        files = [case.reference.file, case.predictions[0].file]
        within = case.reference.file.relative_to(references).as_posix()
        return [*(own if groups_file(rule) else own[::-1]), within, *map(stem, files)]

    group_of = assign_groups(rule, {case.name: names_of(case) for case in cases})
    return [replace(case, group=group_of[case.name]) for case in cases]


def _score(case: Case, pixels: Pixels) -> ScoredCase:
    def scored(select: Callable[[np.ndarray], np.ndarray]) -> ScoredCase:
        reference = select(pixels.reference)
        scores, *other = (score_masks(select(mask), reference, pixels.inside) for mask in pixels.predictions)
        return ScoredCase(case, scores, other[0] if other else None)

    by_class = {name: scored(partial(np.equal, number)) for number, name in enumerate(case.classes or (), 1)}
    return replace(scored(lambda labels: labels), by_class=by_class)
