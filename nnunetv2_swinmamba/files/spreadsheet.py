"""CSV in which a spreadsheet leaves names as they are."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nnunetv2_swinmamba.files.atomic import write_atomically

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Formulas and numbers start with no letter. Truth values and dates such as MAR1 do.
_NOT_TAKEN_AS_TEXT = re.compile(rf"[\W\d].*|true|false|{_MONTH}\W*\d[\W\d]*", re.IGNORECASE | re.DOTALL)


def write_csv(path: Path, records: Sequence[Mapping[str, Any]], columns: Sequence[str] = ()) -> None:
    """A row for each record, under `columns` or else the first record's keys."""
    file = io.StringIO(newline="")
    file.write("\N{BYTE ORDER MARK}")  # without it Excel garbles accents
    writer = csv.DictWriter(file, columns or list(records[0]), quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows({column: _guarded(value) for column, value in record.items()} for record in records)
    write_atomically(path, file.getvalue())


def has_columns(path: Path, columns: Sequence[str]) -> bool:
    """Whether the table begins with these columns, exactly as `write_csv` writes them."""
    header = ",".join(f'"{column}"' for column in columns)
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.readline().startswith(header)


def _guarded(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _NOT_TAKEN_AS_TEXT.fullmatch(value) else value
