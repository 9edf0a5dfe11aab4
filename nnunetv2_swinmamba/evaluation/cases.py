"""Which files belong together in one scored case."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.classes import Classes, numbered, read_classes
from nnunetv2_swinmamba.files.discovery import find_images
from nnunetv2_swinmamba.files.images import read_channel_files
from nnunetv2_swinmamba.files.json_files import read_json_as
from nnunetv2_swinmamba.files.mask_notes import read_notes
from nnunetv2_swinmamba.files.masks import read_mask
from nnunetv2_swinmamba.files.names import output_names, stem
from nnunetv2_swinmamba.files.pairing import Folders, crossing_folders, match_files
from nnunetv2_swinmamba.files.prediction_record import (
    FRAMES_FOLDER,
    MASKS_FOLDER,
    check_made_by_one_run,
    masks_within,
    read_record,
)

_CHANNEL_FILE = re.compile(r"(?P<case>.+)_\d{4}")


@dataclass(frozen=True)
class Case:
    name: str
    prediction: Path
    reference: Path
    other_prediction: Path | None = None
    field_of_view: Path | None = None
    image_files: tuple[Path, ...] = ()
    group: str | None = None
    fold: int | None = None
    classes: Classes | None = None

    def read_labels(self, path: Path) -> np.ndarray:
        """One of its masks: boolean, or the classes' numbers."""
        if not self.classes:
            return read_mask(path)
        try:
            return read_classes(path, self.classes)
        except InputError:
            if path == self.reference or set(self.classes.values()) & set(range(len(self.classes) + 1)):
                raise
            return read_classes(path, numbered(list(self.classes)))  # as nnU-Net writes its predictions

    def read_image(self) -> np.ndarray:
        return read_channel_files(self.image_files)


class _Labels(BaseModel):
    labels: dict[str, object] = {}


class CaseFinder:
    """Collects `problems` instead of raising them, so that they are named together with unreadable files."""

    def __init__(self, references: Path, classes: Classes | None) -> None:
        self.classes = classes
        self.problems: list[str] = []
        self.input_files: set[Path] = set()
        self.reference_files: list[Path] = []
        self._references = references
        self._sources: list[Path] = []

    def find(
        self, predictions: Path, other: Path | None, field_of_view: Path | None, images: Path | None
    ) -> list[Case]:
        given = (predictions, self._references, other, field_of_view, images)
        self._sources = [source for source in given if source is not None]
        if dataset := raw_dataset_of(self._references):
            self._note_classes(dataset)
        self.reference_files = self._files(self._references)
        reference_of = self._predictions(predictions)
        if self.classes is None and reference_of and (notes := read_notes(next(iter(reference_of)))):
            self.classes = numbered(notes.classes) or None
        references = list(reference_of.values())
        other_of = {} if other is None else self._same_cases(other, reference_of)
        view_of = {} if field_of_view is None else self._fields_of_view(field_of_view, references)
        images_of = self._raw_images(references) if images is None else self._images(images, reference_of)
        names = output_names(list(reference_of))
        return [
            Case(
                names[prediction],
                prediction,
                ref,
                other_of.get(ref),
                view_of.get(ref),
                images_of.get(ref, ()),
                classes=self.classes,
            )
            for prediction, ref in reference_of.items()
        ]

    def _files(self, source: Path) -> list[Path]:
        files = find_images([source], exclude=self._sources)
        self.input_files.update(files)
        return files

    def _predictions(self, source: Path) -> dict[Path, Path]:
        self._note_classes(source)
        masks = masks_within(source)
        if masks.resolve() not in map(Path.resolve, self._sources):
            source = masks
        if source.is_file() and self._references.is_file():
            return {self._files(source)[0]: self._references}
        reference_of = self._pair(
            self._files(source), source, self.reference_files, self._references, "reference"
        )
        self._check_against_records(reference_of)
        return reference_of

    def _check_against_records(self, reference_of: dict[Path, Path]) -> None:
        """`swinmamba predict` records what a mask's name does not tell: its model, and its image's folder."""
        by_output_folder = defaultdict(list)
        for prediction in reference_of:
            if prediction.absolute().parent.name in (MASKS_FOLDER, FRAMES_FOLDER):
                by_output_folder[prediction.absolute().parents[1]].append(prediction)
        reference_folders = Folders(self.reference_files, self._references)
        for folder, masks in by_output_folder.items():
            if record := read_record(folder):
                check_made_by_one_run(record, masks)
                sources = record.sources()
                pairs = [
                    (Path(sources[mask.name]), reference_of[mask]) for mask in masks if mask.name in sources
                ]
                source_folders = Folders([source for source, _ in pairs])
                self.problems += [
                    crossing_folders(source, reference)
                    for source, reference in pairs
                    if source_folders.disagree(source, reference_folders, reference)
                ]

    def _same_cases(self, other: Path, reference_of: dict[Path, Path]) -> dict[Path, Path]:
        ours = {reference: prediction for prediction, reference in reference_of.items()}
        theirs = {reference: prediction for prediction, reference in self._predictions(other).items()}
        self.problems += [
            f"{(ours | theirs)[reference]}: the other set has no prediction of this case to compare with"
            for reference in sorted(ours.keys() ^ theirs.keys())
        ]
        return theirs

    def _fields_of_view(self, source: Path, references: list[Path]) -> dict[Path, Path]:
        files = self._files(source)
        if source.is_file():
            return dict.fromkeys(references, source)
        return self._pair(references, self._references, files, source, "field-of-view mask")

    def _images(self, source: Path, reference_of: dict[Path, Path]) -> dict[Path, tuple[Path, ...]]:
        files = self._files(source)
        if source.is_file() and len(reference_of) == 1:
            return dict.fromkeys(reference_of.values(), (source,))
        images_of = _channel_files(files, list(reference_of.values()))
        rest = [prediction for prediction, reference in reference_of.items() if reference not in images_of]
        masks = {*reference_of, *self.reference_files}
        paired = self._pair(rest, None, [path for path in files if path not in masks], source, "image")
        return images_of | {reference_of[prediction]: (image,) for prediction, image in paired.items()}

    def _raw_images(self, references: list[Path]) -> dict[Path, tuple[Path, ...]]:
        if not (dataset := raw_dataset_of(self._references)):
            return {}
        folder = dataset / "imagesTr"
        return _channel_files(self._files(folder), references) if any(folder.glob("*_0000.*")) else {}

    def _pair(
        self, files: list[Path], root: Path | None, partners: list[Path], partner_root: Path, role: str
    ) -> dict[Path, Path]:
        pairs, doubts = match_files(
            files, partners, roots=(root, partner_root), role=role, allow_unused_labels=True
        )
        self.problems += doubts
        return dict(pairs)

    def _note_classes(self, folder: Path) -> None:
        """One mask may hold a single class of several, so ask nnU-Net's description where there is one."""
        description = folder / "dataset.json"
        if description.is_file():
            self.input_files.add(description)
            labels = read_json_as(description, _Labels).labels
            numbers = {name: value for name, value in labels.items() if isinstance(value, int) and value}
            if "ignore" in labels or (len(labels) > 2 and len(numbers) != len(labels) - 1):
                raise InputError(
                    f"{description} has regions or an ignore label. Use nnUNetv2_evaluate_folder."
                )
            if len(numbers) > 1:
                self.classes = self.classes or dict(sorted(numbers.items(), key=lambda entry: entry[1]))


def raw_dataset_of(references: Path) -> Path | None:
    """The nnU-Net raw data set whose training labels these are, if any."""
    return references.absolute().parent if references.absolute().name == "labelsTr" else None


def _channel_files(files: Sequence[Path], references: Sequence[Path]) -> dict[Path, tuple[Path, ...]]:
    """For each reference `case` that has them, nnU-Net's `case_0000`, `case_0001` and so on."""
    by_case = defaultdict(list)
    for path in files:
        if match := _CHANNEL_FILE.fullmatch(stem(path)):
            by_case[match["case"]].append(path)
    return {path: tuple(by_case[stem(path)]) for path in references if stem(path) in by_case}
