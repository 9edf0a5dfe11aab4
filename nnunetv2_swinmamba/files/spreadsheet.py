"""CSV in which a spreadsheet runs nothing."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from nnunetv2_swinmamba.files.atomic import draft_of

_FORMULA = re.compile(r"[\t\r]|\s*[-+=@－＋＝＠]")


def write_csv(path: Path, records: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> None:
    """A row for each record, written as they come. None and missing values stay empty."""
    # Without the byte-order mark, Excel garbles accents. A file's name need not be valid UTF-8.
    with (
        draft_of(path) as draft,
        draft.open("w", newline="", encoding="utf-8-sig", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(columns)
        writer.writerows(map(_guarded, map(record.get, columns)) for record in records)


def has_columns(path: Path, columns: Sequence[str]) -> bool:
    """Whether there is a table that begins with these columns, exactly as `write_csv` writes them."""
    if not path.exists():
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.readline().startswith(",".join(f'"{column}"' for column in columns))


def _guarded(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
