"""JSON files, many of which users edit by hand."""

import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.atomic import write_atomically

Content = TypeVar("Content")
_MOST_FAULTS_SHOWN = 5


def read_json(path: Path) -> Any:
    """The content, whichever Unicode encoding the editor chose."""
    try:
        return json.loads(path.read_bytes(), object_pairs_hook=_without_contradictions)
    except ValueError as error:
        raise InputError(f"{path}: is not valid JSON ({error})") from error


def read_json_as(path: Path, kind: type[Content]) -> Content:
    return parse_as(kind, read_json(path), path)


def parse_as(kind: type[Content], content: Any, origin: object = "") -> Content:
    """The content as a pydantic model or any other annotated type, or an InputError of one line."""
    try:
        return TypeAdapter(kind).validate_python(content)
    except ValidationError as error:
        raise InputError(f"{origin}: {_describe(error)}" if origin else _describe(error)) from None


def write_json(path: Path, content: Any) -> None:
    write_atomically(path, json.dumps(content, indent=2) + "\n")


def resave_as_plain_json(path: Path) -> None:
    """For nnU-Net, which stops at a byte-order mark or at UTF-16. The content stays as it is."""
    content = read_json(path)
    if json.detect_encoding(path.read_bytes()) != "utf-8":
        write_json(path, content)


def _describe(error: ValidationError) -> str:
    """Pydantic's findings in one line, each after the place where it was found."""
    lines = []
    for fault in error.errors()[:_MOST_FAULTS_SHOWN]:
        place = ".".join(map(str, fault["loc"]))
        if place and isinstance(fault["input"], str | int | float):
            place += f"={fault['input']!r}"
        cause = str(fault["ctx"]["error"]) if fault["type"] == "value_error" else fault["msg"]
        lines.append(f"{place}: {cause}" if place else cause)
    return "; ".join(lines)


def _without_contradictions(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Of a repeated key, Python would keep the last value in silence."""
    content: dict[str, Any] = {}
    for key, value in pairs:
        if key in content and content[key] != value:
            raise ValueError(f'"{key}" stands twice, with different values')
        content[key] = value
    return content
