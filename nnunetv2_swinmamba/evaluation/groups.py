"""Which cases come from one patient."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dataset_conversion.discovery import stem
from dataset_conversion.errors import InputError, raise_all
from nnunetv2_swinmamba.evaluation.cases import Case, read_json_object


def with_groups(cases: Sequence[Case], groups: str | Path) -> list[Case]:
    """`groups` is a regular expression, or a JSON file of {case: group}. Every case must get a group."""
    found = _listed_groups(cases, groups) if isinstance(groups, Path) else _matched_groups(cases, groups)
    grouped = [replace(case, group=group) for case, group in zip(cases, found, strict=True)]
    raise_all(
        f"'{groups}' gives no group for these cases:", [case.name for case in grouped if not case.group]
    )
    return grouped


def _listed_groups(cases: Sequence[Case], path: Path) -> list[str | None]:
    listed = read_json_object(path)
    if not all(isinstance(group, str | int) for group in listed.values()):
        raise InputError(f'{path}: must give one group for each case, as in {{"Image_01L": "child 1"}}')
    groups = {name: str(group) for name, group in listed.items()}
    return [groups.get(stem(case.reference)) or groups.get(case.name) for case in cases]


def _matched_groups(cases: Sequence[Case], pattern: str) -> list[str | None]:
    try:
        matches = list(map(re.compile(pattern).search, (case.name for case in cases)))
    except re.error as error:
        raise InputError(f"--groups '{pattern}' is no .json file or regular expression: {error}") from error
    return [("_".join(filter(None, match.groups())) or match[0]) if match else None for match in matches]
