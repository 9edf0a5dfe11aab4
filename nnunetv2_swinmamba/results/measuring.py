"""`swinmamba measure` and `measure`: anyone's masks, with what `predict` recorded of its own."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from joblib import cpu_count

from nnunetv2_swinmamba.errors import raise_all
from nnunetv2_swinmamba.files.classes import Classes
from nnunetv2_swinmamba.files.discovery import find_images, images_in
from nnunetv2_swinmamba.files.formats import read_geometry
from nnunetv2_swinmamba.files.geometry import Geometry
from nnunetv2_swinmamba.files.images import Picture
from nnunetv2_swinmamba.files.labels import read_label_frames
from nnunetv2_swinmamba.files.masks import as_mask, read_field_of_view
from nnunetv2_swinmamba.files.names import frame_name, stem
from nnunetv2_swinmamba.files.pairing import match_files
from nnunetv2_swinmamba.results.folder import ResultsFolder
from nnunetv2_swinmamba.results.layers import combined, layer_in, layers_beside
from nnunetv2_swinmamba.results.lookup import RecordFinder, masks_within, records_in
from nnunetv2_swinmamba.results.masks import read_file
from nnunetv2_swinmamba.results.pixel_sizes import PixelSizes, spacing_of
from nnunetv2_swinmamba.results.records import Frame, Record
from nnunetv2_swinmamba.results.update import Item, Update
from nnunetv2_swinmamba.results.workers import Workers
from nnunetv2_swinmamba.vessels.anatomy import Anatomy
from nnunetv2_swinmamba.vessels.measurement import Measurements, measure_vessels
from nnunetv2_swinmamba.vessels.roles import outputs_named


def measure(
    mask: Picture,
    pixel_size: float | Literal["disc"] | None = None,
    field_of_view: np.ndarray | None = None,
    anatomy: Anatomy | None = None,
) -> Measurements:
    """Measure the vessels in a mask.

    Args:
        mask: An (H, W) array, a Pillow image or a file. A file also gives its own pixel size and, within a
            results folder, its anatomy, the field of view and the pixels that the connection step added.
        pixel_size: In millimetres, or "disc" to take the disc as 1.8 mm across. Otherwise lengths are pixels.
        field_of_view: (H, W), non-zero where vessels could be seen. By default, the whole image.
        anatomy: In place of the folder's. Its arrays may be as in such files: 0 and 255, or in colour.

    Raises:
        InputError: It is no mask of vessels, or the other arguments do not suit it.

    Example:
        >>> measure("out/masks/photo.png").image["calibre"]
        >>> measure(vessels, "disc", anatomy=Anatomy(artery_vein=colours, disc=disc)).image["crae"]
    """
    path = Path(mask) if isinstance(mask, str | os.PathLike) else None
    record = RecordFinder()(path) if path else None
    if path and record and len(record.frames) == len(record.outputs) == 1:
        (labels,) = read_file(path, record)
        frame = record.frames[0]
    else:
        labels = as_mask(mask)
        frame = Frame(name=stem(path) if path else "", shape=labels.shape)
        record = record or Record(spacing=read_geometry(path).spacing if path else None)
    if anatomy:
        arrays = {name: each for name, each in vars(anatomy).items() if name != "fovea" and each is not None}
        anatomy = replace(anatomy, **{name: layer_in(each, name, True) for name, each in arrays.items()})  # type: ignore[arg-type]
    else:
        labels, anatomy = combined(frame, labels, layers_beside(path, frame) if path else {})
    if pixel_size is not None:
        PixelSizes(str(pixel_size), None, ()).apply(record, Geometry((1, *frame.shape), record.spacing))
    field = frame.field_mask() if field_of_view is None else np.asarray(field_of_view, bool)
    spacing = spacing_of(record, anatomy.disc, field)
    return measure_vessels(labels > 0, spacing, field, frame.added_within(labels), anatomy=anatomy)


@dataclass(frozen=True)
class Request:
    """The options of `swinmamba measure`."""

    pixel_size: str | None = None
    scan_size: float | None = None
    field_of_view: Path | None = None
    classes: Classes | None = None
    regions: Sequence[str] = ()


def measure_files(inputs: Sequence[Path], output: Path, request: Request) -> int:
    """Returns the number of masks. Bad files are named once the others are done."""
    field = request.field_of_view
    not_masks = [output / "centre_lines", output / "previews", *filter(None, [field])]
    with images_in(inputs, not_masks, masks_within) as found:
        files = {source: file for source, file in found.items() if not (field and file.samefile(field))}
        fields = _fields_of_view(files, field)
        sizes = PixelSizes(request.pixel_size, request.scan_size, files)
        find_record = RecordFinder()
        unfinished = _without_masks(inputs)
        folder = ResultsFolder(output, Record(command="measure", is_measured=True), overwrite=True)

        def update_for(source: Path, before: Record) -> Update:
            if source in files:
                request_for_it = replace(request, field_of_view=fields.get(source))
                return _Measuring(folder, before, files[source], request_for_it, sizes, find_record)
            update = Update(output, folder.drafts, before)
            update.record.failure = unfinished[source].failure
            return update

        return folder.fill({*files, *unfinished}, update_for, Workers(cpu_count()))


def _without_masks(inputs: Sequence[Path]) -> dict[Path, Record]:
    """The inputs of `predict` that failed or are missing, lest the new table look complete."""
    return {
        Path(record.source): record
        for folder in inputs
        if folder != masks_within(folder)
        for record in records_in(folder)
        if not (record.frames and all((folder / file).exists() for file in record.masks()))
    }


def _fields_of_view(masks: Mapping[Path, Path], given: Path | None) -> dict[Path, Path]:
    if given is None or given.is_file():
        return dict.fromkeys(masks, given) if given else {}
    fields = find_images([given])
    role = "field-of-view mask"
    pairs, doubts = match_files(list(masks), fields, (None, given), role, allow_unused_labels=True)
    raise_all("Nothing was measured, because of these files:", doubts)
    return dict(pairs)


class _Measuring(Update):
    def __init__(
        self,
        folder: ResultsFolder,
        before: Record,
        file: Path,
        request: Request,
        sizes: PixelSizes,
        find_record: RecordFinder,
    ) -> None:
        super().__init__(folder.path, folder.drafts, before)
        self.file = file
        self._request = request
        self._sizes = sizes
        self._find_record = find_record

    def batches(self) -> Iterator[list[Item]]:
        record = self.record
        classes = self._request.classes
        known_as = [(Path(record.source), record.name)]
        if predicted := self._find_record(self.file):
            record.run = predicted.run
            record.outputs = predicted.outputs
            record.spacing = predicted.spacing
            record.is_sized_by_disc = predicted.is_sized_by_disc
            record.grid = predicted.grid or read_geometry(self.file)
            known_as += [(Path(predicted.source), predicted.name)] if predicted.run else []
            self.frame_count = len(predicted.frames)
            if classes and set(classes) == set(predicted.classes) and len(classes) > 1:
                classes = None  # the record knows their numbers
            masks = read_file(self.file, predicted, classes)
        else:
            record.grid = read_geometry(self.file)
            record.spacing = record.grid.spacing
            self.frame_count = record.grid.shape[0]
            masks = read_label_frames(self.file, classes)
        if classes or self._request.regions:
            record.outputs = outputs_named(list(classes or record.classes), self._request.regions)
        self._sizes.apply(record, replace(record.grid, spacing=record.spacing), *known_as)
        for index, labels in enumerate(masks):
            own_name = frame_name(stem(self.file), index, self.frame_count)
            frame = predicted.frames[index] if predicted else Frame(name=own_name, shape=labels.shape)
            layers = layers_beside(self.file, frame)
            record.overlays = "none" if layers else record.overlays  # a preview shows them
            name = frame_name(record.name, index, self.frame_count)
            frame = frame.model_copy(update={"name": name, "products": [], "measured_digest": ""})
            record.frames.append(frame)
            yield [Item(frame, labels.astype(np.uint8, copy=False), layers)]

    def field_of(self, frame: Frame) -> tuple[np.ndarray | None, str]:
        given = self._request.field_of_view
        if not (given and self.record.grid):
            return super().field_of(frame)
        grid = replace(self.record.grid, shape=(1, *frame.shape), orientation=1)
        return read_field_of_view(given, grid), "option"
