"""Which files belong together in one scored case."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from pydantic import BaseModel

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.classes import Classes, numbered
from nnunetv2_swinmamba.files.discovery import find_images
from nnunetv2_swinmamba.files.formats import read_geometry
from nnunetv2_swinmamba.files.geometry import Geometry
from nnunetv2_swinmamba.files.json_files import read_json_as
from nnunetv2_swinmamba.files.names import frame_name, output_names, stem
from nnunetv2_swinmamba.files.pairing import Folders, crossing_folders, match_files
from nnunetv2_swinmamba.results.lookup import RecordFinder, makers_of, masks_within, mix_of
from nnunetv2_swinmamba.results.records import Record

_CHANNEL_FILE = re.compile(r"(?P<case>.+)_\d{4}")


@dataclass(frozen=True)
class Input:
    """A file, or one frame of a stack."""

    path: Path  # a frame has the name that it would have as a file of its own
    file: Path
    index: int = 0
    geometry: Geometry | None = field(default=None, compare=False)  # the file's, unless it is unreadable
    record: Record | None = field(default=None, compare=False)  # for a mask of `swinmamba predict`

    @property
    def length(self) -> int:
        """The number of frames in the file."""
        return self.geometry.shape[0] if self.geometry else 1

    def __str__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class Case:
    name: str
    reference: Input
    predictions: tuple[Input, ...]  # the second is the one to compare with
    field_of_view: Input | None = None
    image_files: tuple[Input, ...] = ()
    group: str | None = None
    fold: int | None = None
    classes: Classes | None = None


class _Labels(BaseModel):
    labels: dict[str, object] = {}


class CaseFinder:
    """Collects `problems` instead of raising them, so that they are named together with unreadable files."""

    def __init__(self, references: Path, classes: Classes | None) -> None:
        self.classes = classes
        self.problems: list[str] = []
        self.input_files: set[Path] = set()
        self.reference_files: list[Path] = []
        self.unlabelled_frames = 0
        self._inputs: dict[Path, Input] = {}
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
        references = list(reference_of.values())
        other_of = {} if other is None else self._same_cases(other, reference_of)
        view_of = {} if field_of_view is None else self._fields_of_view(field_of_view, references)
        images_of = self._raw_images(references) if images is None else self._images(images, reference_of)
        names = output_names(list(reference_of))
        cases = []
        for prediction, reference in reference_of.items():
            predictions_of_it = filter(None, [prediction, other_of.get(reference)])
            view = view_of.get(self._inputs[reference].file)
            case = Case(
                name=names[prediction],
                reference=self._inputs[reference],
                predictions=tuple(self._inputs[path] for path in predictions_of_it),
                field_of_view=self._inputs[view] if view else None,
                image_files=tuple(self._inputs[path] for path in images_of.get(reference, ())),
                classes=self.classes,
            )
            cases.append(case)
        return cases

    def _files(self, source: Path) -> list[Path]:
        """The paths of the inputs there: one for each frame."""
        inputs = [each for file in find_images([source], exclude=self._sources) for each in _inputs_in(file)]
        for each in inputs:
            self.input_files.add(each.file)
            if self._inputs.setdefault(each.path, each) != each:
                self.problems.append(f"{each} is both a file and a frame of a stack. Keep one")
        return [each.path for each in inputs]

    def _predictions(self, source: Path) -> dict[Path, Path]:
        self._note_classes(source)
        masks = masks_within(source)
        if masks.resolve() not in map(Path.resolve, self._sources):
            source = masks
        paths = self._files(source)
        if source.is_file() and self._references.is_file() and len(paths) == len(self.reference_files):
            reference_of = dict(zip(paths, self.reference_files, strict=True))
        else:
            # Often only some frames of a run are labelled.
            frames = [path for path in paths if self._inputs[path].length > 1]
            reference_of = self._pair(
                paths, source, self.reference_files, self._references, "reference", frames
            )
            unpaired = {self._inputs[path].file for path in frames}
            unpaired -= {self._inputs[path].file for path in reference_of}
            self.problems += [f"{stack}: no reference has its frames" for stack in sorted(unpaired)]
            self.unlabelled_frames = len(set(frames) - reference_of.keys())
        self._consult_records(reference_of)
        return reference_of

    def _consult_records(self, reference_of: dict[Path, Path]) -> None:
        """`swinmamba predict` records what a mask does not tell: its model, classes and image."""
        find_record = RecordFinder()
        makers = defaultdict(list)
        source_of = {}
        grid_of = cache(_geometry_of)
        for mask in [*reference_of, *reference_of.values()]:  # a reference may be a corrected mask
            if not (record := find_record(self._inputs[mask].file)):
                continue
            # Older releases recorded no grid.
            grid = record.grid or grid_of(Path(record.source))
            self._inputs[mask] = replace(self._inputs[mask], record=Record(outputs=record.outputs, grid=grid))
            if len(record.classes) > 1:
                self.classes = self.classes or numbered(record.classes)
            if record.run and mask in reference_of:
                source_of[mask] = Path(record.source)
                makers[mask.parent].append(makers_of(record)[self._inputs[mask].index])
        for folder, makers_in_it in makers.items():
            if mix := mix_of(makers_in_it):  # the mean score would belong to no one model
                remedy = "Run `swinmamba predict --overwrite` on all its images, or use a new folder."
                raise InputError(f"{folder} {mix} {remedy}")
        reference_folders = Folders(self.reference_files, self._references)
        source_folders = Folders(source_of.values())
        self.problems += [
            crossing_folders(source, reference_of[mask])
            for mask, source in source_of.items()
            if source_folders.disagree(source, reference_folders, reference_of[mask])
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
        """By each reference's file, so that one mask serves all frames of a stack."""
        views = self._files(source)
        files = list(dict.fromkeys(self._inputs[reference].file for reference in references))
        if source.is_file():
            return dict.fromkeys(files, views[0])
        return self._pair(files, self._references, views, source, "field-of-view mask")

    def _images(self, source: Path, reference_of: dict[Path, Path]) -> dict[Path, tuple[Path, ...]]:
        files = self._files(source)
        if source.is_file() and len(reference_of) == len(files):
            return dict(zip(reference_of.values(), ((file,) for file in files), strict=True))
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
        self,
        files: list[Path],
        root: Path | None,
        partners: list[Path],
        partner_root: Path,
        role: str,
        optional: Sequence[Path] = (),
    ) -> dict[Path, Path]:
        roots = root, partner_root
        pairs, doubts = match_files(files, partners, roots, role, allow_unused_labels=True, optional=optional)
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


def _geometry_of(file: Path) -> Geometry | None:
    with suppress(InputError):  # it is named if its pixels are needed
        return read_geometry(file)
    return None


def _inputs_in(file: Path) -> list[Input]:
    whole = Input(file, file, geometry=_geometry_of(file))
    ending = file.name.removeprefix(stem(file))
    names = (frame_name(stem(file), index, whole.length) + ending for index in range(whole.length))
    return [replace(whole, path=file.with_name(name), index=index) for index, name in enumerate(names)]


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
