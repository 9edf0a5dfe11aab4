"""How long users wait, through each interface.

python benchmarks/speed.py [--earlier CHECKOUT] [--only WORD...]

CHECKOUT is another release's source, to time in the same run. It reads CHASEDB1/, HRF/, ROSSA/ and
ARCADE/ from SWINMAMBA_DATA. Run it on an idle machine. ONEDNN_MAX_CPU_ISA=AVX512_CORE turns bfloat16 off.
"""

import argparse
import itertools
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import SimpleITK
from held_out import markdown_table
from PIL import Image

DATA = Path(os.environ["SWINMAMBA_DATA"]).resolve()
PHOTOGRAPH = DATA / "CHASEDB1/Image_03L.jpg"
FEW_PHOTOGRAPHS, MORE_PHOTOGRAPHS = 2, 10
TRAINER = "nnUNetTrainerSWinMamba"
WITHIN_PYTHON = """
import statistics, sys, time, numpy, PIL.Image, nnunetv2_swinmamba as package
function = package.measure if sys.argv[1] == "measure" else package.Segmenter.load(sys.argv[1])
image, seconds = numpy.asarray(PIL.Image.open(sys.argv[2])), []
while len(seconds) < 2 or (sum(seconds) < 6 and len(seconds) < 8):
    start = time.perf_counter()
    function(image)
    seconds.append(time.perf_counter() - start)
print("timed", statistics.median(seconds[1:]), "s")
"""
_REPORTED = re.compile(r"(?:timed|more steps of) ([\d.]+) s")


class Release(NamedTuple):
    work: Path
    source: Path | None = None  # None for this one

    def seconds(self, *command: object) -> float:
        """The time that the command reports, after which it is stopped, or else the time that it takes."""
        variables = {f"nnUNet_{part}": str(self.work / part) for part in ("raw", "preprocessed", "results")}
        variables |= {"PYTHONPATH": str(self.source or ""), "nnUNet_extTrainer": "", "PYTHONUNBUFFERED": "1"}
        shutil.rmtree(self.work / "out", ignore_errors=True)
        start, lines = time.perf_counter(), []
        with subprocess.Popen(
            list(map(str, command)), env=os.environ | variables, cwd=self.work, text=True,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        ) as process:  # fmt: skip
            for line in process.stdout:
                lines.append(line)
                if reported := _REPORTED.search(line):
                    process.kill()
                    return float(reported[1])
        if process.returncode:
            raise SystemExit("".join(lines))
        return time.perf_counter() - start

    def python(self, function: object, image: Path) -> float:
        return self.seconds(sys.executable, "-c", WITHIN_PYTHON, function, image)

    def predict(self, model: str, source: Path | str, *options: str) -> float:
        return self.seconds("swinmamba", "predict", source, "-m", model, "-o", "out", *options)

    def further_photograph(self) -> float:
        few, more = (
            self.predict("fundus", f"../photographs{count}", "--measure")
            for count in (FEW_PHOTOGRAPHS, MORE_PHOTOGRAPHS)
        )
        return (more - few) / (MORE_PHOTOGRAPHS - FEW_PHOTOGRAPHS)

    def planned(self) -> "Release":
        if not (self.work / "preprocessed/Dataset001_Scans").exists():
            self.seconds(
                "swinmamba", "convert", "folder", "../10/image", "../10/label", "-d", 1, "--name", "Scans"
            )
            self.seconds("nnUNetv2_plan_and_preprocess", "-d", 1, "-c", "2d", "-np", 1, "-npfp", 1)
        return self

    def training_step(self, body: str | None = None) -> float:
        """The earlier release takes its defaults."""
        plans = body if body and self.source is None else "nnUNetPlans"
        self.planned()
        if plans == body:
            self.seconds("swinmamba", "plan", "-d", 1, "--name", body, "--set", f"body={body}")
        return self.seconds("nnUNetv2_train", 1, "2d", 0, "-tr", TRAINER, "-p", plans, "-device", "cpu")

    def nnunet_predict(self) -> float:
        options = "-tr", TRAINER, "-p", "brief", "-device", "cpu"
        schedule = "--epochs", 1, "--iterations", 1, "--set", "validation_iterations=1"
        self.planned().seconds("swinmamba", "plan", "-d", 1, "--name", "brief", *schedule)
        self.seconds("nnUNetv2_train", 1, "2d", 0, *options)
        self.seconds("swinmamba", "convert", "images", "../10/image", "-d", 1, "-o", "prepared")
        files, workers = ("-i", "prepared", "-o", "out"), ("-npp", 0, "-nps", 0)
        return self.seconds("nnUNetv2_predict", *files, "-d", 1, "-c", "2d", "-f", 0, *options, *workers)


def write_inputs(folder: Path) -> None:
    for count, kind in itertools.product((10, 100, 1000), ("image", "label")):
        (folder / str(count) / kind).mkdir(parents=True)
        scans = itertools.cycle(sorted(DATA.glob(f"ROSSA/test/{kind}/*.png")))
        for number in range(count):
            shutil.copy(next(scans), folder / str(count) / kind / f"{number}.png")
    for count in (FEW_PHOTOGRAPHS, MORE_PHOTOGRAPHS):
        (folder / f"photographs{count}").mkdir()
        for file in sorted(DATA.glob("HRF/images/*.jpg"))[:count]:
            shutil.copy(file, folder / f"photographs{count}")
    Image.open(PHOTOGRAPH).resize((3159, 3036)).save(folder / "large.jpg", quality=95)
    label = Image.open(PHOTOGRAPH.with_name("Image_03L_1stHO.png")).convert("L")
    label.save(folder / "mask.png")
    label.resize((3159, 3036), Image.Resampling.BICUBIC).point(lambda grey: 255 * (grey > 127)).save(
        folder / "large mask.png"
    )
    frames = [
        Image.open(file).convert("L") for file in sorted(DATA.glob("ARCADE/syntax/test/images/*"))[:100]
    ]
    for count in (10, 100):
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(np.stack(frames[:count])), folder / f"{count}.dcm")


def tasks() -> dict[str, Callable[[Release], float]]:
    def python(function: str, image: Path | str) -> Callable[[Release], float]:
        return partial(Release.python, function=function, image=image)

    def predict(model: str, source: Path | str) -> Callable[[Release], float]:
        return partial(Release.predict, model=model, source=source)

    def command(*words: object) -> Callable[[Release], float]:
        return lambda release: release.seconds("swinmamba", *words)

    converting = "convert", "folder", "../1000/image", "../1000/label", "-d", 2, "--name", "A", "--overwrite"
    return {
        "`Segmenter`, a CHASE-DB1 photograph": python("fundus", PHOTOGRAPH),
        "`predict`, that photograph": predict("fundus", PHOTOGRAPH),
        "`predict`, ten times its pixels": predict("fundus", "../large.jpg"),
        "`predict --measure`, each further HRF photograph": Release.further_photograph,
        "`predict`, 10 OCT angiograms": predict("octa", "../10/image"),
        "`predict`, 100 OCT angiograms": predict("octa", "../100/image"),
        "`predict`, a cine run of 10 frames": predict("coronary", "../10.dcm"),
        "`predict`, a cine run of 100 frames": predict("coronary", "../100.dcm"),
        "a training step with the defaults": Release.training_step,
        "a training step with `body=lean`": partial(Release.training_step, body="lean"),
        "`nnUNetv2_predict`, 10 OCT angiograms": Release.nnunet_predict,
        "`evaluate`, 1000 OCT angiograms": command("evaluate", "../1000/label", "../1000/label"),
        "`convert`, 1000 OCT angiograms": command(*converting),
        "`measure(mask)`, a CHASE-DB1 label": python("measure", "../mask.png"),
        "`measure(mask)`, ten times its pixels": python("measure", "../large mask.png"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--earlier", type=Path, metavar="CHECKOUT")
    parser.add_argument(
        "--only", nargs="+", default=[""], metavar="WORD", help="the rows that hold one of these"
    )
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        write_inputs(Path(scratch))
        releases = [Release(Path(scratch, "now"))]
        header = ["", "seconds"]
        if arguments.earlier:
            releases.append(Release(Path(scratch, "earlier"), arguments.earlier.resolve()))
            header += ["the earlier release", "times faster"]
        for release in releases:
            release.work.mkdir()
            release.predict("fundus", PHOTOGRAPH, "--measure")  # compiles the kernels
        print(markdown_table(header, []))
        for title, task in tasks().items():
            if any(word in title for word in arguments.only):
                seconds = [task(release) for release in releases]
                figures = seconds + [theirs / seconds[0] for theirs in seconds[1:]]
                print("|", " | ".join([title, *(f"{each:.2f}" for each in figures)]), "|", flush=True)


if __name__ == "__main__":
    main()
