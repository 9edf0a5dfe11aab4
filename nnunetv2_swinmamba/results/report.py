"""report.html: the distributions, and then the pictures. Its size does not grow with the cohort."""

import base64
import hashlib
import heapq
import os
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from nnunetv2_swinmamba.results import pictures
from nnunetv2_swinmamba.results.records import OVERLAYS, Frame, Record
from nnunetv2_swinmamba.vessels.features.feature import Row

PAGE = "report.html"
# The columns that it shows, and how each one's unit follows from that of length.
_HEADLINES = {
    "crae": "{}",
    "crve": "{}",
    "avr": "",
    "faz_area": "{}²",
    "faz_circularity": "",
    "density": "",
    "calibre": "{}",
    "tortuosity": "/{}",
    "fractal_dimension": "",
}
_MOST_LISTED = 1000  # pictures, and inputs without one
_FEWEST_FOR_A_CHART = 5
_MOST_BARS = 30
_FENCE = 1.5  # Tukey's, in interquartile ranges beyond a quartile
_MOST_OUTLIERS_NAMED = 5  # on each side


class _Entry(NamedTuple):
    trust: tuple[bool, float]
    name: str
    shape: tuple[int, int]
    pictures: list[str]
    facts: dict[tuple[str, str], float]  # by label and unit
    warning: str
    is_edited: bool


class _Chart(NamedTuple):
    label: str
    unit: str
    bars: list[int]
    span: tuple[float, float]  # the outer bars also hold all beyond it
    median: float
    outliers: int
    furthest: list[tuple[float, _Entry]]


class Report:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._entries: list[_Entry] = []
        self._legend: dict[str, pictures.Colour] = {}
        self._models: set[str] = set()

    def add(self, record: Record, frame: Frame, cause: str) -> None:
        shown = [each for each in (*OVERLAYS.values(), "centre_lines") if each in frame.products]
        self._legend |= pictures.legend_of(record.classes, frame)
        if record.run:
            self._models.add(Path(record.run.model.source).name)
        facts = {}
        for row in frame.measurements:
            prefix = f"{row['class']} " if len(frame.measurements) > 1 else ""
            for column, unit in _HEADLINES.items():
                if row.get(column) is not None:
                    facts[prefix + column, unit.format(row["unit"])] = row[column]
        if frame.confidence is not None:
            facts["confidence", ""] = frame.confidence
        trust = (not cause, 1 if frame.confidence is None else frame.confidence)
        files = [file for file in map(frame.path_of, shown) if (self._folder / file).exists()]
        self._entries.append(_Entry(trust, frame.name, frame.shape, files, facts, cause, frame.is_edited))

    def page(self, rows: list[Row], warnings: list[str]) -> str:
        """`rows` are those of images.csv."""
        loader = PackageLoader(__package__, "")
        templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
        templates.filters["address"] = lambda path: quote(os.fsencode(path))
        templates.filters["short"] = lambda number: f"{float(f'{number:.3g}'):g}"
        script = Path(__file__).with_name("pointer.js").read_text(encoding="utf-8")
        script_digest = hashlib.sha256(script.encode()).digest()  # so that no other script runs
        statuses = Counter(status for _, status in {(row["image"], row["status"]) for row in rows})
        return templates.get_template(f"{PAGE}.j2").render(
            script=script,
            script_digest=base64.b64encode(script_digest).decode(),
            models=sorted(self._models),
            warnings=warnings,
            statuses=sorted(statuses.items()),
            charts=_charts(self._entries),
            legend=self._legend,
            most_listed=_MOST_LISTED,
            total=len(self._entries),
            entries=heapq.nsmallest(_MOST_LISTED, self._entries, key=lambda entry: (entry.trust, entry.name)),
            failures=[row for row in rows if row["status"] in ("failed", "refused", "missing")],
        )


def _charts(entries: list[_Entry]) -> list[_Chart]:
    """A unit has a chart of its own."""
    by_fact = defaultdict(list)
    for entry in entries:
        for fact, value in entry.facts.items():
            by_fact[fact].append((value, entry))
    order = [*_HEADLINES, "confidence"]
    facts = sorted(by_fact, key=lambda fact: order.index(fact[0].split()[-1]))
    return [_chart(*fact, by_fact[fact]) for fact in facts if len(by_fact[fact]) >= _FEWEST_FOR_A_CHART]


def _chart(label: str, unit: str, points: list[tuple[float, _Entry]]) -> _Chart:
    points.sort(key=lambda point: point[0])
    values = np.array([value for value, _ in points])
    lower, median, upper = np.percentile(values, (25, 50, 75))
    reach = _FENCE * (upper - lower)
    low = points[: np.count_nonzero(values < lower - reach)]
    high = points[np.count_nonzero(values <= upper + reach) :]
    span = max(values[0], lower - 2 * reach), min(values[-1], upper + 2 * reach)
    bars, _ = np.histogram(values.clip(*span), min(_MOST_BARS, 2 * round(len(values) ** 0.5)), span)
    furthest = low[:_MOST_OUTLIERS_NAMED] + high[-_MOST_OUTLIERS_NAMED:]
    return _Chart(label, unit, bars.tolist(), span, median, len(low) + len(high), furthest)
