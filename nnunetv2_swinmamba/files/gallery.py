"""A page of pictures that lie beside it. A browser loads only those in view, so any number will do."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.atomic import write_atomically

GALLERY_FILE = "report.html"
_SIGNATURE = '<meta name="generator" content="swinmamba gallery">'


class Entry(NamedTuple):
    name: str
    pictures: Sequence[str]  # their paths from the page
    facts: Mapping[str, str]
    warning: str = ""


def refuse_to_replace_page(folder: Path) -> None:
    if (page := folder / GALLERY_FILE).exists():
        with page.open(encoding="utf-8", errors="replace") as file:
            if _SIGNATURE not in file.read(1000):
                raise InputError(
                    f"{page} is not a page of ours, or is another command's. Choose another output folder."
                )


def write_gallery(
    folder: Path,
    title: str,
    notes: Sequence[str],
    legend: Mapping[str, tuple[int, ...]],
    entries: Sequence[Entry],
    failures: Mapping[str, str],
) -> None:
    """`legend` has each colour's meaning, and `failures` the cause for each input that has no picture."""
    templates = Environment(
        loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters["address"] = lambda path: quote(os.fsencode(path))
    page = templates.get_template("gallery.html.j2").render(
        title=title, notes=notes, legend=legend, entries=entries, failures=failures
    )
    write_atomically(folder / GALLERY_FILE, page)
