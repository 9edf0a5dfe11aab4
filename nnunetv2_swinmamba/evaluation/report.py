"""Writing an evaluation as JSON, CSV and one self-contained page."""

import json
import tempfile
from base64 import b64encode
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from jinja2 import Environment, PackageLoader, StrictUndefined
from tqdm import tqdm

from dataset_conversion.errors import raise_all
from dataset_conversion.masks import read_mask
from nnunetv2_swinmamba.evaluation.metrics import BETTI_TILE_SIZE, METRICS
from nnunetv2_swinmamba.evaluation.pictures import COLOURS, backdrop_as_jpeg, errors_as_png
from nnunetv2_swinmamba.evaluation.results import Evaluation, ScoredCase, Scores
from nnunetv2_swinmamba.evaluation.spreadsheet import write_csv

REPORT_FILES = ("report.html", "cases.csv", "summary.csv", "scores.json")


def write_report(evaluation: Evaluation, folder: Path, title: str) -> Path:
    """Write REPORT_FILES and return the page's path. An earlier report stays until the new one is whole."""
    refuse_to_overwrite([folder / name for name in REPORT_FILES], evaluation.input_files)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as staging:
        page, cases, summary, scores = drafts = [Path(staging) / name for name in REPORT_FILES]
        with _created(page) as file:
            _write_page(evaluation, title, file)
        with _created(cases) as file:
            write_csv(evaluation.case_records(), file)
        with _created(summary) as file:
            write_csv([{"row": row.label} | row.scores for row in evaluation.summary], file)
        write_json(evaluation, scores)
        for draft in drafts:
            draft.replace(folder / draft.name)
    return folder / page.name


def write_json(evaluation: Evaluation, path: Path) -> None:
    refuse_to_overwrite([path], evaluation.input_files)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(evaluation.as_json(), indent=2) + "\n")


def refuse_to_overwrite(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    existing = [path for path in outputs if path.exists()]
    raise_all(
        "These files are inputs, and would be overwritten. Choose another place for the results:",
        [str(path) for path in inputs if path.exists() and any(map(path.samefile, existing))],
    )


def _created(path: Path) -> TextIO:
    # A file name need not be valid UTF-8.
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


def _write_page(evaluation: Evaluation, title: str, file: TextIO) -> None:
    templates = Environment(
        loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    worst_first = sorted(evaluation.cases, key=lambda scored: scored.scores["dice"])
    pieces = templates.get_template("report.html.j2").generate(
        title=title,
        evaluation=evaluation,
        metrics=METRICS,
        tile_size=BETTI_TILE_SIZE,
        colours=COLOURS,
        worst_first=worst_first,
        # Lazy, so that each picture is written and freed before the next is drawn.
        illustrated=map(_illustrated, tqdm(worst_first, "Drawing", unit="image", disable=None, leave=False)),
    )
    file.writelines(pieces)


def _illustrated(scored: ScoredCase) -> tuple[ScoredCase, str, list[tuple[str, str, Scores]]]:
    """The case, its image in base64 (or nothing), and a label, picture and scores for each prediction."""
    case = scored.case
    inside = read_mask(case.field_of_view) if case.field_of_view else True
    reference = read_mask(case.reference) & inside
    sets = [
        ("Prediction", case.prediction, scored.scores),
        ("Other", case.other_prediction, scored.other_scores),
    ]
    panels = [
        (label, b64encode(errors_as_png(read_mask(path) & inside, reference)).decode(), scores)
        for label, path, scores in sets
        if path and scores
    ]
    backdrop = b64encode(backdrop_as_jpeg(case.read_image())).decode() if case.image_files else ""
    return scored, backdrop, panels
