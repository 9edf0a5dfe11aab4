import json

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from nnunetv2_swinmamba.cli import main


@pytest.fixture
def save_line(tmp_path, monkeypatch):
    """Save a mask with one vessel of the given length, below the working folder.

    Against the default length, 20, a length of 5 scores Dice 0.4, and 12 scores 0.75.
    """
    monkeypatch.chdir(tmp_path)

    def save(name, length=20, value=255, shape=(16, 24)):
        mask = np.zeros(shape, np.uint8)
        mask[8, :length] = value
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(mask).save(tmp_path / name)

    return save


@pytest.fixture
def evaluate(tmp_path):
    """Run the command, and return its JSON and what it printed."""

    def run(*arguments):
        scores = tmp_path / "saved" / "scores.json"
        result = CliRunner().invoke(main, ["evaluate", *map(str, arguments), "--json", str(scores)])
        assert result.exit_code == 0, result.output
        return json.loads(scores.read_text()), result.output

    return run


@pytest.fixture
def refusal():
    """Run the command, which must fail without a traceback, and return its message."""

    def run(*arguments):
        result = CliRunner().invoke(main, ["evaluate", *arguments], catch_exceptions=False)
        assert result.exit_code == 1, result.output
        return result.output

    return run
