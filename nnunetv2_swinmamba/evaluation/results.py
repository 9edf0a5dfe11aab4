"""The scores of a set of predictions, and what they add up to."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

import numpy as np

from nnunetv2_swinmamba.evaluation import bootstrap
from nnunetv2_swinmamba.evaluation.cases import Case
from nnunetv2_swinmamba.evaluation.metrics import METRICS

Scores = dict[str, float]
_FEWEST_GROUPS_TO_TRUST = 10


@dataclass(frozen=True)
class ScoredCase:
    case: Case
    scores: Scores
    other_scores: Scores | None = None
    by_class: Mapping[str, "ScoredCase"] = field(default_factory=dict)  # the scores above are for any class


@dataclass(frozen=True)
class Comparison:
    """The predictions minus the other predictions, image by image. One group allows no interval."""

    other_mean: Scores
    difference: Scores
    low: Scores | None
    high: Scores | None
    resampled_by: str
    units: int


class SummaryRow(NamedTuple):
    label: str
    scores: Scores
    signed: bool = False


@dataclass(frozen=True)
class Evaluation:
    """Scores and paths only: pixels are read again when a picture is wanted."""

    cases: tuple[ScoredCase, ...]
    references_without_prediction: int
    input_files: frozenset[Path]
    unlabelled_frames: int = 0

    @cached_property
    def by_class(self) -> dict[str, "Evaluation"]:
        """Each class against all else. Empty for vessel against background."""
        return {
            name: replace(
                self, cases=tuple(replace(each.by_class[name], case=each.case) for each in self.cases)
            )
            for name in self.cases[0].by_class
        }

    @cached_property
    def mean(self) -> Scores:
        return _mean(scored.scores for scored in self.cases)

    @cached_property
    def fold_means(self) -> dict[int, Scores]:
        folds = sorted({scored.case.fold for scored in self.cases if scored.case.fold is not None})
        return {fold: _mean(each.scores for each in self.cases if each.case.fold == fold) for fold in folds}

    @property
    def mean_over_folds(self) -> Scores | None:
        return _mean(self.fold_means.values()) if self.fold_means else None

    @property
    def std_over_folds(self) -> Scores | None:
        if len(self.fold_means) < 2:
            return None
        return {key: stdev(means[key] for means in self.fold_means.values()) for key in METRICS}

    @cached_property
    def comparison(self) -> Comparison | None:
        pairs = [(scored.scores, scored.other_scores) for scored in self.cases if scored.other_scores]
        if not pairs:
            return None
        differences = np.array([[ours[key] - other[key] for key in METRICS] for ours, other in pairs])
        cases = [scored.case for scored in self.cases]
        units = [str(case.reference.file) if case.group is None else case.group for case in cases]
        bounds = bootstrap.confidence_interval(differences, units)
        return Comparison(
            other_mean=_mean(other for _, other in pairs),
            difference=_by_metric(differences.mean(axis=0)),
            low=None if bounds is None else _by_metric(bounds[0]),
            high=None if bounds is None else _by_metric(bounds[1]),
            resampled_by="image" if cases[0].group is None else "group",
            units=len(set(units)),
        )

    @property
    def summary(self) -> list[SummaryRow]:
        rows = [SummaryRow(f"Mean of {_count(len(self.cases), 'image')}", self.mean)]
        rows += [SummaryRow(f"Fold {fold}", means) for fold, means in self.fold_means.items()]
        if self.mean_over_folds and self.std_over_folds:
            rows.append(SummaryRow("Mean over folds", self.mean_over_folds))
            rows.append(SummaryRow("SD over folds", self.std_over_folds))
        if compared := self.comparison:
            rows.append(SummaryRow("Mean of the other", compared.other_mean))
            rows.append(SummaryRow("Difference", compared.difference, signed=True))
            if compared.low and compared.high:
                rows.append(SummaryRow(f"{bootstrap.CONFIDENCE:.0%} CI, from", compared.low, signed=True))
                rows.append(SummaryRow(f"{bootstrap.CONFIDENCE:.0%} CI, to", compared.high, signed=True))
        for name, part in self.by_class.items():
            rows += [row._replace(label=f"{name}: {row.label}") for row in part.summary]
        return rows

    @property
    def notes(self) -> list[str]:
        """What a reader needs to know to take the summary for what it is."""
        notes = ["Rows that name no class take all classes together as vessel."] if self.by_class else []
        if self.references_without_prediction:
            unscored = _count(self.references_without_prediction, "reference")
            notes.append(f"Not scored: {unscored} without a prediction.")
        if self.unlabelled_frames:
            notes.append(f"Not scored: {_count(self.unlabelled_frames, 'frame')} on which nothing was drawn.")
        if self.within_field_of_view:
            notes.append("Only pixels inside the field of view are scored.")
        if compared := self.comparison:
            units = _count(compared.units, compared.resampled_by)
            notes.append("The difference is the predictions minus the other predictions, image by image.")
            if compared.low is None:
                notes.append(f"{units} cannot give a confidence interval.")
                return notes
            notes.append(f"Its confidence interval (CI) comes from resampling {units}.")
            if compared.resampled_by == "image":
                notes.append("It is too narrow if a patient has several images: name patients with --groups.")
            if compared.units < _FEWEST_GROUPS_TO_TRUST:
                notes.append(f"With only {units}, the interval is rough and tends to be too narrow.")
        return notes

    @property
    def within_field_of_view(self) -> bool:
        return self.cases[0].case.field_of_view is not None

    def table(self, *, each_case: bool = True) -> str:
        rows = [SummaryRow(scored.case.name, scored.scores) for scored in self.cases] if each_case else []
        cells = [["", *(metric.label for metric in METRICS.values())]]
        for label, scores, signed in rows + self.summary:
            cells.append([label, *(METRICS[key].format(scores[key], signed=signed) for key in METRICS)])
        label_width, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
        lines = [
            "  ".join([label.ljust(label_width), *map(str.rjust, rest, widths)]) for label, *rest in cells
        ]
        lines.insert(1 + len(rows), "-" * len(lines[0]))
        return "\n".join(lines + self.notes)

    def as_json(self) -> dict[str, Any]:
        document: dict[str, Any] = {
            "mean": self.mean,
            "references_without_prediction": self.references_without_prediction,
            "within_field_of_view": self.within_field_of_view,
        }
        if self.unlabelled_frames:
            document["unlabelled_frames"] = self.unlabelled_frames
        if self.fold_means:
            document["folds"] = {str(fold): means for fold, means in self.fold_means.items()}
            document["over_folds"] = {"mean": self.mean_over_folds, "std": self.std_over_folds}
        if self.comparison:
            method = {"confidence": bootstrap.CONFIDENCE, "resamples": bootstrap.RESAMPLES}
            document["comparison"] = vars(self.comparison) | method | {"seed": bootstrap.SEED}
        if self.by_class:
            shared = ("cases", "references_without_prediction", "within_field_of_view")
            document["classes"] = {
                name: {key: value for key, value in part.as_json().items() if key not in shared}
                for name, part in self.by_class.items()
            }
        return document | {"cases": self.case_records()}

    def case_records(self) -> list[dict[str, Any]]:
        records = []
        for scored in self.cases:
            case = scored.case
            names = {"case": case.name, "reference": case.reference.file.name}
            facts = names | {"fold": case.fold, "group": case.group}
            known = {key: value for key, value in facts.items() if value is not None}
            other = {f"other_{key}": value for key, value in (scored.other_scores or {}).items()}
            classes = {
                f"{name}_{key}": each.scores[key] for name, each in scored.by_class.items() for key in METRICS
            }
            records.append(known | scored.scores | other | classes)
        return records


def _mean(scores: Iterable[Scores]) -> Scores:
    listed = list(scores)
    return {key: fmean(each[key] for each in listed) for key in METRICS}


def _by_metric(values: np.ndarray) -> Scores:
    return dict(zip(METRICS, values.tolist(), strict=True))


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
