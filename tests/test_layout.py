"""Imports run down the layers, never up."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = "cli workflows training inference models evaluation results vessels network ops files errors".split()  # noqa: SIM905
WITHOUT_TORCH = {"evaluation", "results", "vessels", "files", "errors", "dataset_conversion"}


def imported_by(part):
    base = ROOT / (part if part == "dataset_conversion" else f"nnunetv2_swinmamba/{part}")
    for file in base.rglob("*.py") if base.is_dir() else [base.with_suffix(".py")]:
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                yield node.module.removeprefix("nnunetv2_swinmamba.").partition(".")[0]
            elif isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)


@pytest.mark.parametrize("part", [*LAYERS, "dataset_conversion"])
def test_a_part_imports_only_what_lies_below_it(part):
    forbidden = set(LAYERS[: LAYERS.index("files" if part == "dataset_conversion" else part)])
    if part not in ("cli", "workflows", "dataset_conversion"):
        forbidden.add("dataset_conversion")
    if part in WITHOUT_TORCH:
        forbidden |= {"torch", "network", "ops", "nnunetv2"}
    if part in ("network", "ops"):
        forbidden.add("nnunetv2")
    assert not forbidden & set(imported_by(part))
