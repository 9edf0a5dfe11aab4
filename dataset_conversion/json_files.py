import json
from pathlib import Path
from typing import Any

from dataset_conversion.errors import InputError


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path}: is not valid JSON ({error})") from error
