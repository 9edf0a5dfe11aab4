"""The README's commands are run, and those of the other pages parsed."""

import re
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

import click
import numpy as np
import pytest
from commands import process, read_table
from PIL import Image
from skimage import data

from nnunetv2_swinmamba.cli import main
from nnunetv2_swinmamba.workflows.synthetic import generate_angiogram, write_angiograms

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("*/models/shipped/*/README.md")),
]
TOKEN_SCHEDULES = {
    "nnUNetv2_train": "swinmamba plan -d 1 --name token --epochs 1 --iterations 2 --patch-size 64 "
    "--set validation_iterations=1; nnUNetv2_train -p token",
    "__nnUNetPlans__": "__token__",
    "swinmamba finetune": "swinmamba finetune --steps 2",
    "-c 2d": "-c 2d -np 1 -npfp 1",
}


def lines_of(page):
    blocks = re.findall(r"```(?:sh|bash)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    return "".join(blocks).replace("\\\n", " ").splitlines()


def test_the_readmes_commands_run(tmp_path):
    Image.fromarray(data.retina()).save(tmp_path / "photo.jpg")
    write_angiograms(tmp_path / "own", 3, 128, seed=0)
    shutil.copytree(tmp_path / "own/images", tmp_path / "new-images")
    (tmp_path / "DCA1").mkdir()
    for number in range(1, 135):
        for name, pixels in zip(
            ("", "_gt"), generate_angiogram(np.random.default_rng(number), 40), strict=True
        ):
            Image.fromarray(pixels).convert("L").save(tmp_path / f"DCA1/{number}{name}.pgm")
    shutil.make_archive(tmp_path / "DCA1", "zip", tmp_path / "DCA1")
    # Installing and testing are what has brought us here.
    script = "\n".join(
        line for line in lines_of(ROOT / "README.md") if not line.startswith(("pip ", "make "))
    )
    for documented, token in TOKEN_SCHEDULES.items():
        assert documented in script
        script = script.replace(documented, token)
    environment = process("")["env"]
    environment |= {"HOME": str(tmp_path), "PATH": f"{sysconfig.get_path('scripts')}:{environment['PATH']}"}
    result = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    (photograph,) = read_table(tmp_path / "out/images.csv")
    assert (photograph["status"], photograph["unit"]) == ("done", "px")
    assert len(read_table(tmp_path / "report/cases.csv")) == 27
    assert len(list(tmp_path.glob("new-masks/masks/*"))) == 3
    assert (tmp_path / "my-model/model.json").exists()


@pytest.mark.parametrize(
    "line", [line for page in PAGES[1:] for line in lines_of(page) if line.startswith("swinmamba ")]
)
def test_the_other_pages_commands_exist(line):
    command, words = main, shlex.split(line, comments=True)[1:]
    while isinstance(command, click.Group):
        command = command.commands[words.pop(0)]
    command.make_parser(click.Context(command)).parse_args(words)  # raises on an unknown option


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
