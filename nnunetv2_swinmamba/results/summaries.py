"""The tables and the report, which are rebuilt from the records."""

import gzip
import json
from collections.abc import Iterator
from pathlib import Path

from nnunetv2_swinmamba.errors import InputError, some_of
from nnunetv2_swinmamba.files.atomic import write_atomically
from nnunetv2_swinmamba.files.spreadsheet import has_columns, write_csv
from nnunetv2_swinmamba.results.lookup import makers_of, mix_of
from nnunetv2_swinmamba.results.masks import is_untouched
from nnunetv2_swinmamba.results.records import Frame, Record, read_records
from nnunetv2_swinmamba.results.report import PAGE, Report
from nnunetv2_swinmamba.vessels.features import FEATURES, columns_of
from nnunetv2_swinmamba.vessels.features.feature import Row, Table

_COLUMNS = ("image", "source", "status", "cause", "scale", "confidence", "best_frame")
_DETAILS: tuple[Table, ...] = ("segments", "junctions")
_SIGNATURE = b'<meta name="generator" content="swinmamba gallery">'
_MISSING = "has no mask yet. Run the command again, with all its parts"


def refuse_to_replace(folder: Path) -> None:
    """Raises InputError if a table or page there is the user's, or was saved again by a spreadsheet."""
    tables = {"images.csv": _COLUMNS} | {f"{table}.csv": ("image", "class") for table in _DETAILS}
    for name, columns in tables.items():
        if (folder / name).exists() and not has_columns(folder / name, columns):
            raise InputError(f"{folder / name} is not a table of ours. Move it, or choose another folder.")
    if (folder / PAGE).exists() and _SIGNATURE not in (folder / PAGE).read_bytes():
        raise InputError(f"{folder / PAGE} is not a page of ours. Move it, or choose another folder.")


def write_overview(folder: Path) -> list[str]:
    """Writes images.csv and the report. Returns what a reader of the folder must be warned of."""
    rows: list[Row] = []
    makers = []
    report = Report(folder)
    for record in read_records(folder):
        frames = _frames_with_results(folder, record)
        rows += _rows(record, frames)
        makers += makers_of(record.model_copy(update={"frames": frames}))
        for frame in frames:
            report.add(record, frame, _cause(frame))
    rows.sort(key=lambda row: (row["source"], row["image"]))
    present = set().union(*rows) - set(_COLUMNS)
    numbers = ("class", *columns_of("images", present), "field_from") if "class" in present else ()
    write_csv(folder / "images.csv", rows, (*_COLUMNS, *numbers, "release", "run"))
    warnings = [mix] if (mix := mix_of(makers)) else []
    if missing := [row["image"] for row in rows if row["status"] == "missing"]:
        warnings.append(f"is not complete. Still missing: {some_of(missing)}.")
    if {"mm", "px"} <= {row.get("unit") for row in rows}:
        in_pixels = [row["image"] for row in rows if row.get("unit") == "px"]
        warnings.append(f"mixes millimetres and pixels. Without a pixel size: {some_of(in_pixels)}.")
    write_atomically(folder / PAGE, report.page(rows, warnings))
    return warnings


def write_details(folder: Path) -> None:
    """Writes segments.csv and junctions.csv, with one picture's rows in memory at a time."""
    measured = []
    layers: set[str] = set()
    for record in read_records(folder):
        for frame in _frames_with_results(folder, record):
            if "rows" in frame.products:
                measured.append((frame.name, folder / frame.path_of("rows")))
                layers.update(frame.layer_digests)
    present = [column for each in FEATURES if layers.issuperset(each.needs) for column in each.columns]

    def rows(table: Table) -> Iterator[Row]:
        for name, file in sorted(measured):
            columns = json.loads(gzip.decompress(file.read_bytes()))[table] if file.exists() else {}
            for values in zip(*columns.values(), strict=True):
                yield {"image": name} | dict(zip(columns, values, strict=True))

    for table in _DETAILS:
        if measured or (folder / f"{table}.csv").exists():
            write_csv(folder / f"{table}.csv", rows(table), ("image", "class", *columns_of(table, present)))


def _frames_with_results(folder: Path, record: Record) -> list[Frame]:
    if record.command == "measure":
        return record.frames
    if record.failure and not is_untouched(folder, record):  # the numbers are those of other masks
        return []
    return [frame for frame in record.frames if (folder / record.mask_of(frame)).exists()]


def _rows(record: Record, frames: list[Frame]) -> Iterator[Row]:
    best = max(frames, key=lambda frame: frame.vessel_share) if len(frames) > 1 else None
    for frame in frames:
        row = {
            "image": frame.name,
            "source": record.source,
            "status": "edited" if frame.is_edited else "doubtful" if _doubts(frame) else "done",
            "cause": _cause(frame),
            "scale": frame.scale,
            "confidence": frame.confidence,
            "best_frame": best.name if best and best.vessel_share else None,
            "release": frame.release,
            "run": record.run and record.run.short_name(frame.release),
        }
        yield from (numbers | row for numbers in frame.measurements or [{}])
    if record.failure:
        yield {"image": record.name} | record.failure.model_dump()
    elif len(frames) < max(1, len(record.frames)):
        yield {"image": record.name, "source": record.source, "status": "missing", "cause": _MISSING}


def _doubts(frame: Frame) -> list[str]:
    doubts = list(frame.doubts)
    doubts += [
        f"{frame.path_of(each)} is missing" for each in frame.layers if each not in frame.layer_digests
    ]
    if frame.unmeasurable:
        doubts.append(f"not measured: the mask {frame.unmeasurable}")
    elif frame.outside_the_field:
        doubts.append(f"{frame.outside_the_field} marked pixels lie outside the field, and are not measured")
    return doubts


def _cause(frame: Frame) -> str:
    """The doubts, and why cells are empty."""
    return "; ".join(_doubts(frame) + [row["cause"] for row in frame.measurements if row.get("cause")])
