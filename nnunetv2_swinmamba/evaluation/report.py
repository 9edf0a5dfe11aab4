"""Writing an evaluation as JSON, CSV and one self-contained page."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

from jinja2 import Environment, PackageLoader, StrictUndefined
from tqdm import tqdm

from nnunetv2_swinmamba.errors import raise_all
from nnunetv2_swinmamba.evaluation.metrics import BETTI_TILE_SIZE, METRICS
from nnunetv2_swinmamba.evaluation.pictures import COLOURS, backdrop_as_jpeg, errors_as_png
from nnunetv2_swinmamba.evaluation.pixels import CaseReader
from nnunetv2_swinmamba.evaluation.results import Evaluation, ScoredCase, Scores
from nnunetv2_swinmamba.files.atomic import draft_of
from nnunetv2_swinmamba.files.json_files import write_json
from nnunetv2_swinmamba.files.locks import locked
from nnunetv2_swinmamba.files.spreadsheet import write_csv

REPORT_FILES = ("report.html", "cases.csv", "summary.csv", "scores.json")
# A case, its image in base64 (or nothing), and a label, picture and scores for each prediction.
_Illustrated = tuple[ScoredCase, str, list[tuple[str, str, Scores]]]


def write_report(evaluation: Evaluation, folder: Path, title: str) -> Path:
    """Write a page with each case's picture, and the scores as CSV and JSON.

    Args:
        evaluation: From `evaluate_folders` or `evaluate_folds`. Its files must still exist.
        folder: Where REPORT_FILES go. An earlier report there stays until the new page is whole.
        title: The page's heading.

    Returns:
        The page's path.
    """
    page, cases, summary, scores = outputs = [folder / name for name in REPORT_FILES]
    refuse_to_overwrite(outputs, evaluation.input_files)
    with locked(folder, wait=True):
        # A file name need not be valid UTF-8.
        with draft_of(page) as draft, draft.open("w", encoding="utf-8", errors="backslashreplace") as file:
            _write_page(evaluation, title, file)
        records = evaluation.case_records()
        write_csv(cases, records, list(records[0]))
        write_csv(summary, [{"row": row.label} | row.scores for row in evaluation.summary], ["row", *METRICS])
        write_json(scores, evaluation.as_json())
    return page


def refuse_to_overwrite(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    existing = [path for path in outputs if path.exists()]
    raise_all(
        "These files are inputs, and would be overwritten. Choose another place for the results:",
        [str(path) for path in inputs if path.exists() and any(map(path.samefile, existing))],
    )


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
        colours=dict(list(COLOURS.items())[: None if evaluation.by_class else -1]),
        worst_first=worst_first,
        illustrated=_illustrations(evaluation, worst_first),
    )
    file.writelines(pieces)


def _illustrations(evaluation: Evaluation, order: list[ScoredCase]) -> Iterator[_Illustrated]:
    """Each picture is freed before the next is drawn. Only the frames of a stack are drawn together."""
    reader = CaseReader()
    drawn = {
        scored.case.reference: _illustrated(scored, reader)
        for scored in evaluation.cases
        if max(scored.case.reference.length, scored.case.predictions[0].length) > 1
    }
    for scored in tqdm(order, "Drawing", unit="image", disable=None, leave=False):
        yield drawn.get(scored.case.reference) or _illustrated(scored, reader)


def _illustrated(scored: ScoredCase, reader: CaseReader) -> _Illustrated:
    pixels = reader.read(scored.case)
    inside = True if pixels.inside is None else pixels.inside
    scores = filter(None, [scored.scores, scored.other_scores])
    panels = [
        (label, b64encode(errors_as_png(mask * inside, pixels.reference * inside)).decode(), its_scores)
        for label, mask, its_scores in zip(["Prediction", "Other"], pixels.predictions, scores, strict=False)
    ]
    backdrop = "" if pixels.image is None else b64encode(backdrop_as_jpeg(pixels.image)).decode()
    return scored, backdrop, panels
