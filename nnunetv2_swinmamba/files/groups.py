"""Which cases come from one patient: the rules of `--groups`, for every command."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from nnunetv2_swinmamba.errors import InputError, raise_all
from nnunetv2_swinmamba.files.json_files import read_json
from nnunetv2_swinmamba.files.names import IMAGE_SUFFIX, folded

GROUPS_FILE = "groups.json"  # in a converted data set
Case = TypeVar("Case")


def groups_file(rule: str | Path) -> Path | None:
    """The file that the rule names, or None if it is a regular expression."""
    return Path(rule) if isinstance(rule, Path) or rule.lower().endswith(".json") else None


def assign_groups(rule: str | Path, names: Mapping[Case, Sequence[str]]) -> dict[Case, str]:
    """Give every case a group, or raise InputError.

    Args:
        rule: A JSON file of {name: group}, or a regular expression whose captures name the group.
        names: The names that each case goes by, such as its stem and its path. The first that gives a
            group counts.
    """
    file = groups_file(rule)
    group_of = _lookup_in(file) if file else _search_with(str(rule))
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


def _tidy(text: str) -> str:
    """Without what the eye cannot see: extra or unusual spaces, control codes, and marks of zero width."""
    visible = (
        letter
        for letter in unicodedata.normalize("NFC", text)
        if letter.isspace() or unicodedata.category(letter) not in ("Cf", "Cc")
    )
    return " ".join("".join(visible).split())


def _lookup_in(file: Path) -> Callable[[str], str]:
    listed = read_json(file)
    if not isinstance(listed, dict):
        raise InputError(f"{file}: holds no JSON object")
    groups: dict[str, str] = {}
    for name, value in listed.items():
        if type(value) not in (str, int):
            raise InputError(f'{file}: must give one group for each case, as in {{"{name}": "child 1"}}')
        group = _tidy(str(value))
        if groups.setdefault(IMAGE_SUFFIX.sub("", _tidy(name)), group) != group:
            raise InputError(f"{file}: gives two groups for {name}")
    return lambda name: groups.get(IMAGE_SUFFIX.sub("", _tidy(name)), "")


def _search_with(pattern: str) -> Callable[[str], str]:
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise InputError(
            f"--groups '{pattern}' is no .json file and not a regular expression: {error}"
        ) from error

    def group_of(name: str) -> str:
        match = expression.search(name)
        return _tidy("_".join(filter(None, match.groups())) or match[0]) if match else ""

    return group_of
