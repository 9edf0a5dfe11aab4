"""Writing an nnU-Net raw data set: whole, or not at all."""

import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tqdm import tqdm

from dataset_conversion.channel_files import CHANNEL_NAMES, write_channel_files
from dataset_conversion.folds import grouped_folds
from nnunetv2_swinmamba.errors import InputError, raise_all, some_of
from nnunetv2_swinmamba.files.alignment import aligned
from nnunetv2_swinmamba.files.atomic import clear_leftovers, scratch_folder
from nnunetv2_swinmamba.files.dataset_json import DATASET_FILE
from nnunetv2_swinmamba.files.formats import read_geometry
from nnunetv2_swinmamba.files.geometry import Geometry
from nnunetv2_swinmamba.files.groups import GROUPS_FILE
from nnunetv2_swinmamba.files.images import read_image
from nnunetv2_swinmamba.files.json_files import write_json
from nnunetv2_swinmamba.files.locks import locked
from nnunetv2_swinmamba.files.masks import read_mask
from nnunetv2_swinmamba.files.nnunet_folders import dataset_folders, nnunet_root
from nnunetv2_swinmamba.files.splits import SPLITS_FILE

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Case:
    name: str
    image: Path
    label: Path
    group: str


def write_dataset(
    cases: Sequence[Case],
    dataset_id: int,
    name: str,
    *,
    sources: Sequence[Path],
    folds: int | list[dict[str, list[str]]],
    overwrite: bool,
    reference: str = "",
    read_label: Callable[[Path], np.ndarray] = read_mask,
    known_problems: Sequence[str] = (),
    test_cases: Sequence[Case] = (),
    classes: Sequence[str] = ("vessel",),
) -> Path:
    """Return the new folder in nnUNet_raw.

    `sources` are what the user named; they are never deleted. `known_problems` fail the conversion, but
    only after the cases were read, so that one message names every fault. `folds` is their number, or
    the folds themselves. `test_cases` are kept apart from training, in imagesTs and labelsTs.
    """
    if not 1 <= dataset_id <= 999:
        raise InputError(f"a data set's id is between 1 and 999, not {dataset_id}")
    if not re.fullmatch(r"\w[\w-]*", name):
        raise InputError(f"a data set's name consists of letters, digits, _ and -, unlike {name!r}")
    target = nnunet_root("nnUNet_raw") / f"Dataset{dataset_id:03d}_{name}"
    inputs = [*sources, *(path for case in (*cases, *test_cases) for path in (case.image, case.label))]
    with _owning_the_data_folders(), scratch_folder(target.parent) as scratch:
        outdated = _folders_to_replace(target, dataset_id, inputs, overwrite)
        draft = scratch / target.name
        channels = _write_cases({"Tr": cases, "Ts": test_cases}, draft, read_label, list(known_problems))
        groups = {case.name: case.group for case in cases}
        description = describe_dataset(name, channels, classes, len(cases), reference)
        write_json(draft / DATASET_FILE, description)
        write_json(draft / GROUPS_FILE, groups)
        write_json(draft / SPLITS_FILE, grouped_folds(groups, folds) if isinstance(folds, int) else folds)
        _swap_in(draft, target, outdated)
    if outdated:
        for models in dataset_folders("nnUNet_results", dataset_id):
            logger.warning("Kept the models in %s. They were trained on the earlier data and folds.", models)
    return target


def read_case(case: Case, read_label: Callable[[Path], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The canonical image, and its label on the same grid.

    Raises:
        InputError: It names each of the two that is unreadable, or says why they do not fit.
    """
    arrays = []
    problems = []
    for read, path in ((read_image, case.image), (read_label, case.label)):
        try:
            arrays.append(read(path))
        except InputError as error:
            problems.append(str(error))
        except MemoryError:
            problems.append(f"{path}: there is not enough memory for it")
    if problems:
        raise InputError("\n  ".join(problems))
    image, label = arrays
    # A label within a COCO file has nothing but its size.
    own = read_geometry(case.label) if case.label.is_file() else Geometry((1, len(label), len(label[0])))
    try:
        return image, np.ascontiguousarray(next(aligned(iter([label]), own, read_geometry(case.image))))
    except InputError as error:
        raise InputError(f"{case.label}: {error} ({case.image})") from error


def describe_dataset(
    name: str, channels: int, classes: Sequence[str], case_count: int, reference: str = ""
) -> dict[str, Any]:
    """The content of dataset.json."""
    return {
        "name": name,
        "reference": reference,
        "channel_names": dict(enumerate(CHANNEL_NAMES[channels])),
        "labels": {label: number for number, label in enumerate(["background", *classes])},
        "numTraining": case_count,
        "file_ending": ".png",
        "overwrite_image_reader_writer": "NaturalImage2DIO",
    }


@contextmanager
def _owning_the_data_folders() -> Iterator[None]:
    """Conversions take turns, so that each may clear what a killed one left."""
    with locked(nnunet_root("nnUNet_raw"), wait=True):
        if os.environ.get("nnUNet_preprocessed"):  # noqa: SIM112
            clear_leftovers(nnunet_root("nnUNet_preprocessed"))
        yield


def _folders_to_replace(target: Path, dataset_id: int, inputs: Sequence[Path], overwrite: bool) -> list[Path]:
    models = dataset_folders("nnUNet_results", dataset_id)
    for folder in models:
        if folder.name != target.name:  # nnU-Net stops at two names for one id
            raise InputError(f"the id {dataset_id} belongs to the trained models in {folder}. Choose another")
    # Preprocessed data goes first, so that a kill never leaves it beside new raw data.
    found = dataset_folders("nnUNet_preprocessed", dataset_id) + dataset_folders("nnUNet_raw", dataset_id)
    outdated = list({folder.parent.resolve() / folder.name: folder for folder in found}.values())
    if not outdated:
        return []
    if not overwrite:
        raise InputError(f"{outdated[-1]} exists. Choose another id, or replace it with --overwrite")
    nnunet_root("nnUNet_preprocessed")  # without it, old splits and fingerprints could not be removed
    for folder in outdated:
        for kept in (*inputs, *models):
            if any(place.is_relative_to(folder.resolve()) for place in _places(kept)):
                raise InputError(f"replacing {folder} would delete {kept}. Move that, or choose another id")
    return outdated


def _places(path: Path) -> tuple[Path, Path]:
    """Where a link points, and where it lies."""
    return path.resolve(), path.parent.resolve() / path.name


def _write_cases(
    cases_by_suffix: Mapping[str, Sequence[Case]],
    folder: Path,
    read_label: Callable[[Path], np.ndarray],
    problems: list[str],
) -> int:
    """Return the number of channels: three as soon as one picture is in colour."""
    cases = [(case, suffix) for suffix, listed in cases_by_suffix.items() for case in listed]
    grey = []
    mostly_vessel = []
    empty = []
    for case, suffix in tqdm(cases, desc="Converting", unit="image", disable=None, leave=False):
        images = folder / f"images{suffix}"
        labels = folder / f"labels{suffix}"
        images.mkdir(parents=True, exist_ok=True)
        labels.mkdir(exist_ok=True)
        try:
            image, mask = read_case(case, read_label)
        except InputError as error:
            problems.append(str(error))
            continue
        write_channel_files(image, 1 if image.ndim == 2 else 3, images, case.name)
        Image.fromarray(mask.astype(np.uint8)).save(labels / f"{case.name}.png")
        if image.ndim == 2:
            grey.append((case, images))
        if np.count_nonzero(mask) > mask.size / 2:
            mostly_vessel.append(str(case.label))
        if not mask.any():
            empty.append(str(case.label))
    raise_all("Nothing was converted, because of these files:", problems)
    if empty:
        logger.warning(
            "These labels teach that there is no vessel. Remove any that nobody drew: %s", some_of(empty)
        )
    if mostly_vessel:
        logger.warning(
            "These labels mark most of their image as vessel. Are they inverted, or masks of the field of "
            "view? %s",
            ", ".join(mostly_vessel),
        )
    if len(grey) == len(cases):
        return 1
    for case, images in grey:
        write_channel_files(read_image(case.image), 3, images, case.name)
    return 3


def _swap_in(draft: Path, target: Path, outdated: Sequence[Path]) -> None:
    """Renames only, undone on failure; the old folders are deleted once the new one is in place."""
    with ExitStack() as bins, ExitStack() as undo:
        for folder in outdated:
            bin_ = bins.enter_context(scratch_folder(folder.parent))
            undo.callback(folder.rename(bin_ / folder.name).rename, folder)
        draft.rename(target)
        undo.pop_all()
