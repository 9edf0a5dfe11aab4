"""CSV in which a spreadsheet leaves names as they are."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.atomic import draft_of

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_FORMULA = r"[^\w/].*"  # anything that starts with a sign or a space, but for a path
_NUMBER_OR_DATE = rf"(?=\d|{_MONTH}\W*\d)(?>{_MONTH}|[\W\d]|[ap]m?|[et])+"  # such as 007, 1E5, MAR1 or 3 pm
_NOT_TAKEN_AS_TEXT = re.compile(f"{_FORMULA}|{_NUMBER_OR_DATE}|true|false", re.IGNORECASE | re.DOTALL)


def write_csv(path: Path, records: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> None:
    """A row for each record, written as they come. None and missing values stay empty."""
    # Without the byte-order mark, Excel garbles accents. A file's name need not be valid UTF-8.
    with (
        draft_of(path) as draft,
        draft.open("w", newline="", encoding="utf-8-sig", errors="backslashreplace") as file,
    ):
        writer = csv.DictWriter(file, columns, quoting=csv.QUOTE_NONNUMERIC)
        writer.writeheader()
        writer.writerows({column: _guarded(value) for column, value in record.items()} for record in records)


def refuse_to_replace_table(path: Path, columns: Sequence[str]) -> None:
    if path.exists() and not _has_columns(path, columns):
        raise InputError(
            f"{path} is not a table of ours, or is another command's. Choose another output folder."
        )


def _has_columns(path: Path, columns: Sequence[str]) -> bool:
    """Whether the table begins with these columns, exactly as `write_csv` writes them."""
    header = ",".join(f'"{column}"' for column in columns)
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.readline().startswith(header)


def _guarded(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _NOT_TAKEN_AS_TEXT.fullmatch(value) else value
