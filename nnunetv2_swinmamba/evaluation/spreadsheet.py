"""CSV in which a spreadsheet leaves names as they are."""

import csv
import re
from collections.abc import Mapping, Sequence
from typing import Any, TextIO

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Formulas and numbers start with no letter. Truth values and dates such as MAR1 do.
_NOT_TAKEN_AS_TEXT = re.compile(rf"[\W\d].*|true|false|{_MONTH}\W*\d[\W\d]*", re.IGNORECASE | re.DOTALL)


def write_csv(records: Sequence[Mapping[str, Any]], file: TextIO) -> None:
    file.write("\N{BYTE ORDER MARK}")  # without it Excel garbles accents
    writer = csv.DictWriter(file, list(records[0]), quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows({column: _guarded(value) for column, value in record.items()} for record in records)


def _guarded(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _NOT_TAKEN_AS_TEXT.fullmatch(value) else value
