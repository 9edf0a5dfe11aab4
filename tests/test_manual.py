"""The commands of the README and the guides are run, and those of the other pages parsed."""

import os
import re
import shlex
import shutil
from pathlib import Path

import click
import numpy as np
import pytest
import torch
from commands import VARIABLES, by_image, paint, read_table, run, swinmamba
from PIL import Image, ImageFilter
from placed_files import save_dicom
from scipy.ndimage import gaussian_filter
from skimage import data

from nnunetv2_swinmamba.cli import main
from nnunetv2_swinmamba.workflows.synthetic import generate_angiogram

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
GUIDES = ROOT / "docs/guides"
REFERENCE = [*sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("*/models/shipped/*/README.md"))]
PAGES = [README, *sorted(GUIDES.glob("*.md")), *REFERENCE]
TOKEN_PLANS = (
    "swinmamba plan -d 1 --name token --epochs 1 --iterations 2 --patch-size 32 "
    "--set validation_iterations=1 --set widths=8,16 --set block_stages=1"
)


def blocks_of(page, language):
    return re.findall(rf"```(?:{language})\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands_of(page, changes=None):
    script = "".join(blocks_of(page, "sh|bash")).replace("\\\n", " ")
    for documented, token in (changes or {}).items():
        assert documented in script
        script = script.replace(documented, token)
    return script.splitlines()


@pytest.fixture
def enter(tmp_path, monkeypatch):
    """Runs lines as a shell in an empty folder would. Our commands share this process, to start at once."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for variable in VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(
        "nnunetv2.training.logging.nnunet_logger.MetaLogger.plot_progress_png", lambda *_: None
    )

    def enter(*lines):
        for line in lines:
            command, *arguments = shlex.split(os.path.expandvars(line), comments=True)
            if command == "export":
                for assignment in arguments:
                    monkeypatch.setenv(*assignment.split("="))
            elif command == "swinmamba":
                swinmamba(*arguments)
            else:
                run(command, *arguments)

    threads = torch.get_num_threads()
    yield enter
    torch.set_num_threads(threads)


def save(pixels, path):
    Path(path).parent.mkdir(exist_ok=True)
    Image.fromarray(pixels).save(path)


def test_the_readme_measures_a_photograph(enter):
    save(data.retina(), "photo.jpg")
    # Installing is what has brought us here.
    enter(*(line for line in commands_of(README) if not line.startswith("pip ")))
    (photograph,) = read_table(Path("out/images.csv"))
    assert (photograph["status"], photograph["unit"]) == ("done", "px")
    assert Path("out/report.html").exists()


def test_the_cohort_guide_ends_in_a_table_without_the_doubtful_photograph(enter):
    guide = GUIDES / "cohort.md"
    sharp = Image.fromarray(data.retina())
    save(np.array(sharp), "photos/0012_L.jpg")
    save(np.array(sharp.reduce(2).filter(ImageFilter.GaussianBlur(3))) // 5, "photos/0047_R.jpg")
    Path("visits.csv").write_text(*blocks_of(guide, "csv"))
    enter(*commands_of(guide, {"-m fundus": "-m fundus --force"}))
    assert by_image(Path("cohort"))["0047_R"]["status"] == "doubtful"

    session = {}
    exec(*blocks_of(guide, "python"), session)
    table = session["table"].set_index("participant")
    assert table.loc["0012", ["age", "unit", "pixel_size"]].tolist() == [61, "mm", 0.0135]
    assert table["calibre"].notna().to_dict() == {"0012": True, "0047": False}
    if Path("cohort/artery_vein").exists():
        assert {"eye", "crae", "crve", "avr"} <= set(table)


def test_the_stenosis_guide_reads_a_drawn_narrowing_in_millimetres(enter):
    rows, columns = np.indices((320, 320))
    radius = 8 - 4 * np.exp(-(((rows - 190) / 15) ** 2))
    across = (columns - np.interp(rows, (-20, 400), (220, 160))) * np.cos(np.arctan(1 / 7))
    chord = np.sqrt(np.maximum(radius**2 - across**2, 0))
    frame = (170 * np.exp(-0.06 * gaussian_filter(chord, 1))).astype(np.uint8)
    save_dicom(Path("run.dcm"), np.stack([frame, frame]), PixelSpacing=[0.2, 0.2])
    changes = {"-m coronary": "-m coronary --force", "frame031": "frame002"}
    predict, profile = commands_of(GUIDES / "stenosis.md", changes)

    enter(predict)
    assert "best_frame" in by_image(Path("cine"))["run_frame002"]
    # The true mask is put in, since a model need not take so plain a tube for a vessel.
    save((chord > 0) * np.uint8(255), "cine/masks/run_frame002.png")
    enter(profile)
    (lesion,) = read_table(Path("lesion/lesion.csv"))
    assert lesion["unit"] == "mm"
    assert float(lesion["stenosis"]) == pytest.approx(50, abs=6)
    assert float(lesion["reference_diameter"]) == pytest.approx(3.2, abs=0.2)


def test_the_correcting_guide_measures_the_edits_and_learns_from_them(enter):
    for seed, name in enumerate(("scans/a", "scans/b", "scans/c", "new-scans/d")):
        save(255 - generate_angiogram(np.random.default_rng(seed), 160)[0], f"{name}.png")
    changes = {
        "predict scans/": "predict --force scans/",
        "predict new-scans/": "predict --force new-scans/",
        "finetune": "finetune --steps 2",
    }
    predict, *later = commands_of(GUIDES / "correcting.md", changes)

    enter(predict)
    before = by_image(Path("macula"))
    for name in "ab":
        paint(Path(f"macula/masks/{name}.png"))
    enter(*later)
    after = by_image(Path("macula"))
    assert (after["a"]["status"], after["a"]["pixel_size_from"]) == ("edited", "scan")
    assert float(after["a"]["density"]) > float(before["a"]["density"])
    assert after["c"] == before["c"]
    tuned = by_image(Path("tuned"))["d"]
    assert float(tuned["pixel_size"]) == pytest.approx(6 / 160)
    if Path("macula/avascular_zone").exists():
        assert "faz_area" in after["a"]


def test_the_papers_guide_reports_five_folds(enter):
    names = [f"Image_{child:02}{eye}" for child in range(1, 15) for eye in "LR"]
    for seed, name in enumerate(names):
        image, label = generate_angiogram(np.random.default_rng(seed), 40)
        photograph = np.stack([image, image // 2, image // 4], -1)
        save(photograph, f"CHASEDB1/{name}.jpg")
        save(label, f"CHASEDB1/{name}_1stHO.png")
    save(photograph, "new-images/new.jpg")
    shutil.make_archive("CHASEDB1", "zip", "CHASEDB1")
    changes = {
        "-c 2d": f"-c 2d -np 1 -npfp 1\n{TOKEN_PLANS}",
        "nnUNetv2_train": "nnUNetv2_train -p token",
        "crossval": "crossval --plans token",
        "__nnUNetPlans__": "__token__",
    }

    enter(*commands_of(GUIDES / "paper.md", changes))
    cases = read_table(Path("report/cases.csv"))
    assert sorted(case["case"] for case in cases) == names
    assert len({case["fold"] for case in cases}) == 5
    assert Path("new/masks/new.png").exists()


@pytest.mark.parametrize(
    "line", [line for page in REFERENCE for line in commands_of(page) if line.startswith("swinmamba ")]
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
