"""Tables with a value for each image, as people and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.names import IMAGE_SUFFIX

Value = TypeVar("Value")

_ENDINGS = (".csv", ".tsv", ".txt")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SEPARATORS = ",;\t|"
_IMAGE_HEADINGS = ("image", "case", "file", "filename")
_NO_VALUE = re.compile(r"|n/?a|nan|null|none|unknown|#n/a|#\S+[!?]|[-–—?.]+", re.IGNORECASE)
_DECIMAL_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)


class ByImage(Generic[Value]):
    """Values by an image's name or path, with or without its extension."""

    def __init__(self) -> None:
        self._by_stem: dict[str, dict[str, Value]] = defaultdict(dict)

    def add(self, name: str, value: Value) -> None:
        """Raises InputError if the name already has another value."""
        name = _as_key(name)
        listed = self._by_stem[IMAGE_SUFFIX.sub("", name)].setdefault(name, value)
        if listed != value:
            raise InputError(f"{name} is listed twice, with {listed} and with {value}")

    def get(self, *names: str) -> Value | None:
        """The value of the first name that has one. An extension counts only where values differ by it."""
        for name in map(_as_key, names):
            namesakes = self._by_stem.get(IMAGE_SUFFIX.sub("", name), {})
            if len(set(namesakes.values())) == 1:
                return next(iter(namesakes.values()))
            if name in namesakes and IMAGE_SUFFIX.search(name):
                return namesakes[name]
        return None


def is_table(option: str | Path) -> bool:
    """Whether an option's value names a table."""
    return str(option).lower().endswith(_ENDINGS)


def read_by_image(path: Path, headings: Sequence[str], parse: Callable[[str], Value]) -> ByImage[Value]:
    """Read one column of a CSV file that has a row for each image.

    Args:
        path: The table. Titles above its header, other columns and empty rows are passed over.
        headings: What the column may be called, in lower case with underscores. The first found counts.
        parse: From a cell's text to its value. It raises ValueError with the cause.

    Returns:
        The values of the images whose cell is not empty or NA.

    Raises:
        InputError: It names the line, if there is one, and the cause.
    """
    table: ByImage[Value] = ByImage()
    for line, name, text in _cells(path, headings):
        try:
            table.add(name, parse(text))
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}") from error
    return table


def decimal_number(text: str) -> float:
    """A number below a thousand, so that a comma can only be a decimal one. Raises InputError otherwise."""
    if not _DECIMAL_NUMBER.fullmatch(text):
        raise InputError(f"{text!r} is not a plain number, such as 0.0065")
    return float(text.replace(",", "."))


def tidy(text: str) -> str:
    """Without what the eye cannot see: extra or unusual spaces, control codes, and marks of zero width."""
    visible = (
        letter
        for letter in unicodedata.normalize("NFC", text)
        if letter.isspace() or unicodedata.category(letter) not in ("Cf", "Cc")
    )
    return " ".join("".join(visible).split())


def _as_key(name: str) -> str:
    # An apostrophe keeps a spreadsheet from changing a name.
    return tidy(name).removeprefix("'").replace("\\", "/")


def _cells(path: Path, headings: Sequence[str]) -> Iterator[tuple[int, str, str]]:
    """The line number, image and text of each row that has a value."""
    import charset_normalizer  # slow to load

    text = str(charset_normalizer.from_path(path, threshold=1, cp_isolation=_ENCODINGS).best() or "")
    for separator in _SEPARATORS:
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        try:
            header = next(filter(lambda row: _columns(row, headings), rows), None)
            if header is None:
                continue
            image_column, value_column = _columns(header, headings)
            for row in rows:
                if any(map(tidy, row[len(header) :])):
                    raise csv.Error(f"has more cells than the header. Quote those that hold {separator!r}")
                cells = defaultdict(str, enumerate(row))
                if "\n" in cells[image_column].strip() + cells[value_column].strip():
                    raise csv.Error("a cell has several lines, or a quotation mark is not closed")
                name = tidy(cells[image_column])
                value = tidy(cells[value_column])
                if name and not _NO_VALUE.fullmatch(value) and not _columns(row, headings):
                    yield rows.line_num, name, value
            return
        except csv.Error as error:
            raise InputError(f"{path}, line {rows.line_num}: {error}") from error
    raise InputError(f"{path}: is no CSV file with a header that names the columns image and {headings[0]}")


def _columns(row: Sequence[str], headings: Sequence[str]) -> tuple[int, ...]:
    """Where a header has the images and the values. Empty for any other row."""
    keys = [re.sub(r"[\W_]", "", cell.casefold()) for cell in row]
    found = [
        next((key for name in wanted if (key := name.replace("_", "")) in keys), None)
        for wanted in (_IMAGE_HEADINGS, headings)
    ]
    if None in found:
        return ()
    if repeated := [key for key in found if key and keys.count(key) > 1]:
        raise csv.Error(f"has two columns named {repeated[0]}")
    return tuple(keys.index(key) for key in found if key)
