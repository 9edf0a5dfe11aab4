import csv
import json
import os
import subprocess
import sysconfig
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from nnunetv2_swinmamba.cli import main

VARIABLES = ("nnUNet_raw", "nnUNet_preprocessed", "nnUNet_results")
STORED = Path(__file__).parents[1] / "stored"
TRAINER = "nnUNetTrainerSWinMamba"
MODEL = Path("nnUNet_results/Dataset001_Trees", f"{TRAINER}__tiny__2d")
TINY = {
    "widths": "8,16",
    "block_stages": "1",
    "patch_size": 48,
    "batch_size": 2,
    "epochs": 2,
    "iterations": 40,
    "validation_iterations": 1,
    "learning_rate": 0.02,
}


def process(command, *arguments):
    """Popen's arguments for an installed command, as a user runs it: elsewhere, and unaided."""
    return {
        "args": [str(Path(sysconfig.get_path("scripts"), command)), *map(str, arguments)],
        "env": {key: value for key, value in os.environ.items() if key != "nnUNet_extTrainer"}
        | {"nnUNet_def_n_proc": "1", "OMP_NUM_THREADS": "1"},
        "cwd": tempfile.gettempdir(),
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
        "text": True,
    }


def run(*command, fails=False):
    result = subprocess.run(**process(*command), timeout=600)
    assert bool(result.returncode) == fails, result.stdout
    return result.stdout


def train_command(fold, *options):
    return "nnUNetv2_train", 1, "2d", fold, "-tr", TRAINER, "-p", "tiny", "-device", "cpu", *options


def swinmamba(*arguments, fails=False):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result.output


def snapshot(folder):
    return {
        path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "log" not in path.name
    }


@contextmanager
def edited_json(path):
    content = json.loads(path.read_text())
    yield content
    path.write_text(json.dumps(content))


@contextmanager
def files_limited_to(size):
    """Writes then fail as on a full disk, but for the error's number."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def read_table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def by_image(folder):
    """The rows of its images.csv."""
    return {row["image"]: row for row in read_table(folder / "images.csv")}


def contents(folder):
    """Every file's bytes, by its place in the folder."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def paint(mask, value=255, **options):
    """A stroke across a PNG mask, saved in place."""
    pixels = np.array(Image.open(mask))
    pixels[len(pixels) // 2 : len(pixels) // 2 + 4, 20:-20] = value
    Image.fromarray(pixels).save(mask, **options)
    return pixels > 0
