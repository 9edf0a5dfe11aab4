"""Output folders of releases 0.1 to 0.4, which had one record for all inputs, and notes within their PNGs."""

import json
import re
import shutil
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL.PngImagePlugin import PngImageFile
from pydantic import Field

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.formats import read_geometry
from nnunetv2_swinmamba.files.json_files import parse_as, read_json_as
from nnunetv2_swinmamba.files.names import FRAME_SUFFIX, absolute, output_names
from nnunetv2_swinmamba.files.spacing import Spacing
from nnunetv2_swinmamba.files.spreadsheet import has_columns
from nnunetv2_swinmamba.results.masks import pixel_digest, read_file
from nnunetv2_swinmamba.results.records import (
    MASKS,
    PRODUCTS,
    Failure,
    Frame,
    ModelFacts,
    Record,
    Run,
    write_record,
)
from nnunetv2_swinmamba.vessels.roles import outputs_named

OLD_RECORD = "prediction.json"
_JOURNALS = "prediction.*.jsonl"  # what a killed run had not yet merged into that record
_COPIES = "frames"  # a stack's masks, once more as PNG
_STAMP = "swinmamba"
_STAMP_OF_A_GRAPH = re.compile(rb'{"swinmamba":"([^"]*)"')
_NOTES = "swinmamba-notes"


class _OldModel(ModelFacts):
    classes: list[str] = Field([])


class _OldRun(Run):
    model: _OldModel
    masks: dict[str, str] = Field({})  # from a PNG's name to its source


class _OldRecord(_OldRun):
    failed: dict[str, str] = Field({})
    refused: list[str] = Field([])
    facts: dict[str, dict[str, Any]] = Field({})
    earlier: list[_OldRun] = Field([])


class OldFolder:
    """Such a folder as today's records. Nothing is written."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._old = read_json_as(path / OLD_RECORD, _OldRecord)
        self._pngs = path / (_COPIES if "format" in self._old.settings else MASKS)
        self._merge_journals()
        self._made: dict[str, dict[str, _OldRun]] = defaultdict(dict)  # by an input's name and its PNGs'
        for run in (*self._old.earlier, self._old):
            for png, source in run.masks.items():
                name = png.removesuffix(".png")
                if not FRAME_SUFFIX.search(Path(source).stem):
                    name = FRAME_SUFFIX.sub("", name)
                self._made[name][png] = run
        settled = {_source_of(made): name for name, made in self._made.items()}
        failed = {absolute(Path(source)): source for source in self._old.failed}
        names = output_names({*settled, *failed}, settled)
        self._failed = {names[path]: source for path, source in failed.items()}
        self.names = sorted({*self._made, *self._failed})

    def _merge_journals(self) -> None:
        for journal in sorted(self.path.glob(_JOURNALS)):
            for entry in map(json.loads, journal.read_bytes().split(b"\n")[:-1]):
                if "cause" in entry:
                    self._old.failed[entry["source"]] = entry["cause"]
                    self._old.refused += [entry["source"]] if entry.get("is_refusal") else []
                elif _text_in(self._pngs / entry["mask"]).get(_STAMP) == entry["stamp"]:
                    self._old.masks[entry["mask"]] = entry["source"]
                    self._old.failed.pop(entry["source"], None)
                    if entry.get("facts"):
                        self._old.facts[entry["mask"]] = entry["facts"]

    def record(self, name: str) -> Record | None:
        if name not in self._made and name not in self._failed:
            return None
        record = Record(name=name)
        if source := self._failed.get(name):
            record.source = source
            status = "refused" if source in self._old.refused else "failed"
            record.failure = parse_as(
                Failure, {"source": source, "status": status, "cause": self._old.failed[source]}
            )
        if made := self._made.get(name):
            self._add_frames(record, made)
        return record

    def _add_frames(self, record: Record, made: dict[str, _OldRun]) -> None:
        run = next(iter(made.values()))
        record.source = str(_source_of(made))
        record.run = Run(**run.model_dump())
        record.outputs = outputs_named(run.model.classes or ["vessel"])
        record.overlays = "full"
        for png in sorted(made):
            facts = self._old.facts.get(png, {})
            frame = parse_as(Frame, facts | {"name": png.removesuffix(".png"), "shape": (0, 0)})
            frame.release = made[png].release
            frame.products = [each for each in PRODUCTS if _stamp_of(self.path / frame.path_of(each))]
            record.is_measured |= bool(frame.measurements)
            record.frames.append(frame)
            with suppress(InputError):  # whoever reads a damaged mask next names it
                self._read_png(record, frame, facts.get("vessel_share"))
        # The notes have the first run's spacing, if no editor has dropped them, and the numbers the last's.
        row = (record.frames[0].measurements or [{}])[0]
        if row.get("pixel_size") and (row["pixel_size_from"] == "option" or not record.spacing):
            record.spacing = Spacing(row["pixel_size"], row["pixel_size"], row["pixel_size_from"])
        if self._pngs.name == _COPIES:
            self._read_stack(record)

    def _read_stack(self, record: Record) -> None:
        stack = self.path / record.masks()[0]
        try:
            digests = list(map(pixel_digest, read_file(stack, record)))
        except InputError:  # whoever reads it next names it
            return
        record.grid = read_geometry(stack)
        for frame, digest in zip(record.frames, digests, strict=False):
            frame.shape = record.grid.shape[1:]
            if frame.mask_digest not in ("", frame.predicted_digest, digest):
                raise InputError(
                    f"{self._pngs / frame.name}.png was edited, but only {stack} counts from now on. "
                    "Make the edit there, and delete the PNG."
                )

    def _read_png(self, record: Record, frame: Frame, predicted_share: float | None) -> None:
        """No digest was kept. An edit shows in the share of vessel or, without that, in a lost stamp."""
        png = self._pngs / f"{frame.name}.png"
        _take_notes(png, record, frame)
        frame.image_digest = _stamp_of(png) or _stamp_of(self.path / frame.path_of("full_overlay"))
        (labels,) = read_file(png, Record(outputs=record.outputs, frames=[frame]))
        frame.mask_digest = pixel_digest(labels)
        share = np.count_nonzero(labels) / labels.size
        if share == predicted_share or (predicted_share is None and _stamp_of(png)):
            frame.predicted_digest = frame.mask_digest


def record_within(png: Path) -> Record | None:
    """Of a mask that was taken out of such a folder."""
    if _NOTES not in _text_in(png):
        return None
    record = Record(frames=[Frame(name=png.stem, shape=(0, 0))])
    _take_notes(png, record, record.frames[0])
    return record


def migrate(folder: Path) -> None:
    """Rewrite an old folder of `predict`. A kill on the way leaves it one that is migrated again."""
    if not (folder / OLD_RECORD).exists():
        return
    old = OldFolder(folder)
    copies = []
    for record in filter(None, map(old.record, old.names)):
        write_record(folder, record)
        copies += [folder / _COPIES / f"{frame.name}.png" for frame in record.frames if record.grid]
    (folder / OLD_RECORD).unlink()
    for journal in folder.glob(_JOURNALS):
        shutil.rmtree(journal.with_name(f".{journal.stem}"), ignore_errors=True)  # its lock
        journal.unlink()
    for png in copies:
        png.unlink(missing_ok=True)
    with suppress(OSError):  # there is none, or it holds other files too
        (folder / _COPIES).rmdir()


def clear_old_measurements(folder: Path) -> None:
    """`measure` kept no record, and replaces all that it wrote before."""
    if has_columns(folder / "images.csv", ("image", "class", "unit")):
        for graph in folder.glob(PRODUCTS["graph"].format("*")):
            if _stamp_of(graph) == "measure":
                (folder / PRODUCTS["centre_lines"].format(graph.stem)).unlink(missing_ok=True)
                graph.unlink()
        (folder / "images.csv").unlink()


def _source_of(made: dict[str, _OldRun]) -> Path:
    png, run = next(iter(made.items()))
    return absolute(Path(run.masks[png]))


def _take_notes(png: Path, record: Record, frame: Frame) -> None:
    frame.shape = read_geometry(png).shape[1:]
    notes = json.loads(_text_in(png).get(_NOTES, "{}"))
    if tuple(notes.get("shape", ())) == frame.shape:  # not if an editor has cropped or resized it
        record.spacing = parse_as(Record, {"spacing": notes["spacing"]}, png).spacing
        record.outputs = outputs_named(notes["classes"] or ["vessel"])
        frame.outline = list(map(tuple, notes["outline"]))
        frame.rim = notes["rim"]
        frame.added = notes["added"]


def _stamp_of(file: Path) -> str:
    """Empty for a file that is missing or not ours."""
    if file.suffix == ".geojson" and file.exists():
        return stamp[1].decode() if (stamp := _STAMP_OF_A_GRAPH.match(file.read_bytes())) else ""
    return _text_in(file).get(_STAMP, "")


def _text_in(png: Path) -> dict[Any, Any]:
    """Empty for a file that is missing or no PNG."""
    try:
        with PngImageFile(png) as picture:
            return picture.info
    except (OSError, SyntaxError):  # the second is Pillow's word for another format
        return {}
