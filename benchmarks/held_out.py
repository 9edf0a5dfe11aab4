"""A model's scores on the cases that a fold held out, and the files and tables that hold them."""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nnunetv2_swinmamba.evaluation.metrics import score_masks
from nnunetv2_swinmamba.files.atomic import draft_of
from nnunetv2_swinmamba.files.images import read_channel_files
from nnunetv2_swinmamba.files.json_files import read_json
from nnunetv2_swinmamba.files.masks import read_mask

SCORES = Path(__file__).parent / "scores"
METRICS = ("dice", "cldice", "reach")
Record = dict[str, Any]


class Case(NamedTuple):
    name: str
    group: str
    image: np.ndarray
    reference: np.ndarray


def held_out_cases(raw: Path, fold: int) -> Iterator[Case]:
    groups = read_json(raw / "groups.json")
    for name in read_json(raw / "splits_final.json")[fold]["val"]:
        image = read_channel_files(sorted(raw.glob(f"imagesTr/{name}_000?.png")))
        yield Case(name, groups[name], image, read_mask(raw / "labelsTr" / f"{name}.png"))


def official_test_cases(raw: Path) -> Iterator[Case]:
    for label in sorted(raw.glob("labelsTs/*.png")):
        image = read_channel_files(sorted(raw.glob(f"imagesTs/{label.stem}_000?.png")))
        yield Case(label.stem, label.stem, image, read_mask(label))


def record(case: Case, mask: np.ndarray, **labels: Any) -> Record:
    scores = score_masks(mask, case.reference)
    return {"case": case.name, "group": case.group, **labels} | {
        name: round(scores[name], 5) for name in METRICS
    }


def scores_of(records: Iterable[Record], **labels: str) -> np.ndarray:
    """(images, METRICS) for the records with these labels."""
    return np.array(
        [[float(row[name]) for name in METRICS] for row in records if labels.items() <= row.items()]
    )


def minutes_of(records: list[Record]) -> float:
    """How long the run trained."""
    return float(records[0]["minutes"])


def format_means(scores: np.ndarray) -> list[str]:
    """A cell for each of METRICS."""
    return [f"{mean:.3f}" for mean in scores.mean(0)]


def markdown_table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def write_records(path: Path, records: list[Record]) -> None:
    with draft_of(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        table = csv.DictWriter(file, list(records[0]), lineterminator="\n")
        table.writeheader()
        table.writerows(records)


def read_records(path: Path) -> list[Record]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
