"""Making an input's products and numbers follow from its masks."""

import gzip
import hashlib
import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.atomic import write_atomically
from nnunetv2_swinmamba.results import pictures
from nnunetv2_swinmamba.results.geojson import as_geojson
from nnunetv2_swinmamba.results.layers import Layers, combined, read_layers
from nnunetv2_swinmamba.results.masks import file_digests, pixel_digest, read_masks
from nnunetv2_swinmamba.results.pixel_sizes import spacing_of
from nnunetv2_swinmamba.results.records import MEASURED, OVERLAYS, Frame, Record, write_record
from nnunetv2_swinmamba.vessels.anatomy import Anatomy
from nnunetv2_swinmamba.vessels.features import FEATURES
from nnunetv2_swinmamba.vessels.measurement import Measurements, measure_vessels


@dataclass
class Item:
    """A frame on its way."""

    frame: Frame
    labels: np.ndarray | None  # None until the model has made them
    layers: Layers
    image: np.ndarray | None = None

    @property
    def is_whole(self) -> bool:
        return self.labels is not None and self.layers.keys() >= self.frame.layers.keys()


class Update:
    """One input's turn. Its files are drafted, and take their places together at the end.

    As it stands, it reads the masks of its own folder. `predict` and `measure` each bring theirs.
    """

    def __init__(self, folder: Path, drafts: Path, before: Record) -> None:
        self.folder = folder
        self.draft = drafts / f"{before.name}.in"
        self.before = before
        self.record = before.model_copy(update={"failure": None}, deep=True)
        self.file = Path(before.source)  # what is read; for a zip's member, not where the user knows it
        self.frame_count = len(before.frames)
        self.error: Exception | None = None

    def batches(self) -> Iterator[list[Item]]:
        """The frames, as they are read. This runs in the main thread."""
        self.record.file_digests = file_digests(self.folder, self.before)
        for frame, labels in zip(self.record.frames, read_masks(self.folder, self.before), strict=True):
            if labels is not None:
                yield [Item(frame, labels, read_layers(self.folder, frame))]

    def work(self, batch: list[Item]) -> None:
        """Draft what is missing or out of date. Several batches may run at once."""
        for item in batch:
            assert item.labels is not None
            frame = item.frame
            labels, anatomy = combined(frame, item.labels, item.layers)
            mask_digest = pixel_digest(labels)
            layer_digests = {name: pixel_digest(item.layers[name]) for name in sorted(item.layers)}
            overlay = self.record.overlays and OVERLAYS[self.record.overlays]
            is_current = mask_digest == frame.mask_digest and layer_digests == frame.layer_digests
            _disown(frame, [each for each in OVERLAYS.values() if each != overlay or not is_current])
            frame.mask_digest = mask_digest
            frame.layer_digests = layer_digests
            frame.vessel_share = np.count_nonzero(labels) / labels.size
            is_due = self.needs_measuring(frame)
            image = None if overlay == "preview" else item.image
            if overlay != "preview" and image is None:
                overlay = None
            # The overlay marks the vessels that CRAE and CRVE used, so the two are made together.
            if overlay and self.record.is_measured and anatomy.artery_vein is not None:
                is_due |= self.lacks(frame, overlay)
                _disown(frame, [overlay] if is_due else [])
            measured = self._measure(frame, labels, anatomy) if is_due else []
            if overlay and self.lacks(frame, overlay):
                is_small = overlay != "full_overlay"
                picture = pictures.overlay(
                    image, labels, frame.added_within(labels), is_small, anatomy, measured
                )
                self.write(frame, overlay, pictures.encoded(picture, frame.path_of(overlay)))

    def lacks(self, frame: Frame, product: str) -> bool:
        return product not in frame.products or not (self.folder / frame.path_of(product)).exists()

    def write(self, frame: Frame, product: str, content: bytes | str) -> None:
        write_atomically(self.draft / frame.path_of(product), content)
        frame.products = sorted({*frame.products, product})

    def needs_measuring(self, frame: Frame) -> bool:
        lacks_files = not frame.unmeasurable and any(self.lacks(frame, each) for each in MEASURED)
        return self.record.is_measured and (lacks_files or frame.measured_digest != self._basis(frame))

    def field_of(self, frame: Frame) -> tuple[np.ndarray | None, str]:
        """Where vessels count, and on whose word."""
        return frame.field_mask(), "predict" if frame.outline else "whole image"

    def _basis(self, frame: Frame) -> str:
        columns = [feature.columns for feature in FEATURES]
        masks = [frame.mask_digest, frame.layer_digests, frame.outline]
        basis = [masks, self.record.spacing, self.record.is_sized_by_disc, str(self.record.outputs), columns]
        return hashlib.sha256(json.dumps(basis).encode()).hexdigest()

    def _measure(self, frame: Frame, labels: np.ndarray, anatomy: Anatomy) -> list[Measurements]:
        field, field_from = self.field_of(frame)
        added = frame.added_within(labels)
        _disown(frame, MEASURED)
        frame.measured_digest = self._basis(frame)
        frame.measurements = []
        frame.unmeasurable = ""
        try:
            spacing = spacing_of(self.record, anatomy.disc, field)
            by_class = {
                output.name: measure_vessels(labels == number, spacing, field, added, output.role, anatomy)
                for number, output in enumerate(self.record.outputs, 1)
            }
        except InputError as error:
            frame.unmeasurable = str(error)
            return []
        frame.outside_the_field = 0
        if frame.is_edited and field is not None and field_from == "predict":
            frame.outside_the_field = int(np.count_nonzero(labels[~field]))
        for name, measured in by_class.items():
            frame.measurements.append({"class": name, **measured.image, "field_from": field_from})
        picture = pictures.centre_lines(labels, by_class.values())
        self.write(frame, "centre_lines", pictures.encoded(picture, frame.path_of("centre_lines")))
        self.write(frame, "graph", as_geojson(by_class, frame.shape))
        self.write(frame, "rows", _as_columns(by_class))
        return list(by_class.values())

    def commit(self) -> None:
        """Put the drafts in place. Raises InputError if one would replace a file of the user's.

        What is replaced goes first, and the record comes before the new files. So after a kill at any
        moment, a file is either missing, and made again, or what its record says, or a person's edit.
        """
        digests = self.record.file_digests | file_digests(self.draft, self.record)
        self.record.file_digests = dict(sorted(digests.items()))
        owned = self.before.files()
        drafted = sorted(file for file in self.record.files() if (self.draft / file).exists())
        for file in drafted:
            if file not in owned and (self.folder / file).exists():
                raise InputError(
                    f"{self.folder / file} exists and is not a result of ours. Choose another output folder"
                )
        if self.record == self.before and not drafted:
            return
        write_record(self.draft, self.record)
        for file in drafted:  # a full disk must stop this before anything is removed
            (self.folder / file).parent.mkdir(exist_ok=True)
        for file in sorted(owned - self.record.files().difference(drafted)):
            (self.folder / file).unlink(missing_ok=True)
        for file in (self.record.path, *drafted):
            (self.draft / file).replace(self.folder / file)


def _disown(frame: Frame, products: Collection[str]) -> None:
    frame.products = [each for each in frame.products if each not in products]


def _as_columns(by_class: dict[str, Measurements]) -> bytes:
    """The picture's share of segments.csv and junctions.csv."""
    tables = {}
    for table in ("segments", "junctions"):
        rows = [{"class": name} | row for name, each in by_class.items() for row in getattr(each, table)]
        tables[table] = {column: [row[column] for row in rows] for column in (rows[0] if rows else ())}
    return gzip.compress(json.dumps(tables).encode(), mtime=0)
