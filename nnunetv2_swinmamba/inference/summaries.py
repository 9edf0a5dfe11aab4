"""The tables and the page of `predict`'s output folder, made from its record."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from nnunetv2_swinmamba.files.gallery import Entry, refuse_to_replace_page, write_gallery
from nnunetv2_swinmamba.files.prediction_record import Record
from nnunetv2_swinmamba.files.spreadsheet import refuse_to_replace_table, write_csv
from nnunetv2_swinmamba.inference.drawing import ADDED_COLOUR, CLASS_COLOURS
from nnunetv2_swinmamba.vessels import outputs
from nnunetv2_swinmamba.vessels.measurement import IMAGE_COLUMNS

TABLE_FILE = "images.csv"
_COLUMNS = ("image", "source", "status", "cause", "scale", "confidence", "best_frame")


def refuse_to_replace_summaries(folder: Path) -> None:
    refuse_to_replace_table(folder / TABLE_FILE, _COLUMNS)
    outputs.refuse_to_replace_tables(folder)
    refuse_to_replace_page(folder)


def write_table(folder: Path, record: Record) -> None:
    best_frames, rows = _best_frames(record), []
    for run in (record, *record.earlier):
        for mask, source in run.masks.items():
            row: dict[str, Any] = {"image": Path(mask).stem, "source": source, "status": "done"}
            if facts := record.facts.get(mask):
                row |= {
                    "scale": facts.scale,
                    "confidence": facts.confidence,
                    "best_frame": best_frames.get(source),
                }
                row |= {"status": "doubtful", "cause": "; ".join(facts.doubts)} if facts.doubts else {}
            if run is not record:
                row |= {"status": "earlier run", "cause": f"made by {run.model.source} {run.settings}"}
            rows += [row | measured for measured in (facts and facts.measurements) or [{}]]
    refused = set(record.refused)
    rows += [
        {
            "image": "",
            "source": source,
            "status": "refused" if source in refused else "failed",
            "cause": cause,
        }
        for source, cause in record.failed.items()
    ]
    rows.sort(key=lambda row: (row["source"], row["image"]))
    is_measured = any("class" in row for row in rows)
    write_csv(folder / TABLE_FILE, rows, (*_COLUMNS, "class", *IMAGE_COLUMNS) if is_measured else _COLUMNS)


def _best_frames(record: Record) -> dict[str, str]:
    """For each run of several frames, the one with most vessel."""
    frames = defaultdict(list)
    for mask, source in record.masks.items():
        if mask in record.facts:
            frames[source].append((record.facts[mask].vessel_share, Path(mask).stem))
    return {source: max(shares)[1] for source, shares in frames.items() if len(shares) > 1 and max(shares)[0]}


def write_report(folder: Path, record: Record) -> None:
    """The page and, for measured masks, the tables of segments and junctions."""
    known = {mask: record.facts.get(mask) for mask in record.masks}

    def trust(mask: str) -> tuple[bool, float]:
        return (not facts.doubts, facts.confidence) if (facts := known[mask]) else (True, 1)

    entries, measured = [], []
    for mask in sorted(sorted(known), key=trust):
        name, pictures, shown, doubts = Path(mask).stem, [f"overlays/{mask}"], {}, ""
        if facts := known[mask]:
            shown = {"confidence": f"{facts.confidence:.2f}", "scale": f"{facts.scale:.2f}"}
            shown, doubts = shown | outputs.headline(facts.measurements), "; ".join(facts.doubts)
            if facts.measurements:
                measured.append(name)
                pictures.append(f"{outputs.PICTURES}/{mask}")
        entries.append(Entry(name, pictures, shown, doubts))
    if measured or (folder / outputs.GRAPHS).exists():
        outputs.write_tables(folder, sorted(measured))
    classes = enumerate(record.model.classes or ["vessel"])
    legend = {name: CLASS_COLOURS[number % len(CLASS_COLOURS)] for number, name in classes}
    notes = [
        f"{len(entries)} masks, of which {sum(bool(entry.warning) for entry in entries)} are doubtful. "
        "The least trustworthy come first. Click a picture to see it whole. For research only.",
        "Confidence runs from 0 to 1 and ranks the results of one model. Scale is how many times the model "
        "enlarged the image.",
    ]
    write_gallery(
        folder,
        f"Vessels found by {Path(record.model.source).name}",
        notes,
        legend | {"added by the connection step": ADDED_COLOUR} | (outputs.LEGEND if measured else {}),
        entries,
        record.failed,
    )
