"""Which cases come from one patient: the rules of `--groups`, for every command."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from nnunetv2_swinmamba.errors import InputError, raise_all
from nnunetv2_swinmamba.files.json_files import read_json
from nnunetv2_swinmamba.files.names import folded
from nnunetv2_swinmamba.files.tables import ByImage, is_table, read_by_image, tidy

GROUPS_FILE = "groups.json"  # in a converted data set
_GROUP_HEADINGS = ("patient", "patient_id", "subject", "subject_id", "group")
_ROUNDED_NUMBER = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
Case = TypeVar("Case")


def groups_file(rule: str | Path) -> Path | None:
    """The file that the rule names, or None if it is a regular expression."""
    is_file = isinstance(rule, Path) or rule.lower().endswith(".json") or is_table(rule)
    return Path(rule) if is_file else None


def assign_groups(rule: str | Path, names: Mapping[Case, Sequence[str]]) -> dict[Case, str]:
    """Give every case a group, or raise InputError.

    Args:
        rule: A table with the columns image and patient, a JSON file of {name: group}, or a regular
            expression whose captures name the group.
        names: The names that each case goes by, such as its stem and its path. The first that gives a
            group counts.
    """
    file = groups_file(rule)
    group_of = _listed_in(file).get if file else _search_with(str(rule))
    groups = {case: next(filter(None, map(group_of, known_as)), "") for case, known_as in names.items()}
    raise_all(f"'{rule}' gives no group for these cases:", [str(case) for case in groups if not groups[case]])
    spellings = defaultdict(set)
    for group in groups.values():
        spellings[re.sub(r"(?<!\d)0+(?=\d)", "", folded(group))].add(group)
    raise_all(
        f"'{rule}' gives groups that differ only in case or in leading zeros. If each line is one patient, "
        "spell them alike; if not, name them more distinctly:",
        [", ".join(sorted(alike)) for alike in spellings.values() if len(alike) > 1],
    )
    return groups


def _listed_in(file: Path) -> ByImage[str]:
    if is_table(file):
        return read_by_image(file, _GROUP_HEADINGS, _whole_id)
    listed = read_json(file)
    if not isinstance(listed, dict):
        raise InputError(f"{file}: holds no JSON object")
    groups: ByImage[str] = ByImage()
    for name, value in listed.items():
        if type(value) not in (str, int):
            raise InputError(f'{file}: must give one group for each case, as in {{"{name}": "child 1"}}')
        groups.add(name, tidy(str(value)))
    return groups


def _whole_id(text: str) -> str:
    if _ROUNDED_NUMBER.fullmatch(text):
        raise InputError(f"a spreadsheet has rounded the id {text}. Format the column as text")
    return text


def _search_with(pattern: str) -> Callable[[str], str]:
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise InputError(
            f"--groups '{pattern}' is no .csv or .json file and not a regular expression: {error}"
        ) from error

    def group_of(name: str) -> str:
        match = expression.search(name)
        return tidy("_".join(filter(None, match.groups())) or match[0]) if match else ""

    return group_of
