"""How long users wait, through each interface, beside an earlier release.

python benchmarks/speed.py --earlier CHECKOUT [--only WORD...]

CHECKOUT is release 0.2.1's source, which runs in this environment. It reads CHASEDB1/, ROSSA/ and ARCADE/
from SWINMAMBA_DATA. Run it on an idle machine. ONEDNN_MAX_CPU_ISA=AVX512_CORE turns bfloat16 off.
"""

import argparse
import itertools
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import SimpleITK
from PIL import Image

DATA = Path(os.environ["SWINMAMBA_DATA"]).resolve()
PHOTOGRAPH = DATA / "CHASEDB1/Image_03L.jpg"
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

    def predict(self, model: str, source: Path | str) -> float:
        return self.seconds("swinmamba", "predict", source, "-m", model, "-o", "out")

    def planned(self) -> "Release":
        if not (self.work / "preprocessed/Dataset001_Scans").exists():
            self.seconds(
                "swinmamba", "convert", "folder", "../10/image", "../10/label", "-d", 1, "--name", "Scans"
            )
            self.seconds("nnUNetv2_plan_and_preprocess", "-d", 1, "-c", "2d", "-np", 1, "-npfp", 1)
        return self

    def training_step(self, suffix: str = "") -> float:
        self.planned().seconds("swinmamba", "plan", "-d", 1, "--name", "four", "--batch-size", 4)
        return self.seconds(
            "nnUNetv2_train", 1, "2d", 0, "-tr", TRAINER + suffix, "-p", "four", "-device", "cpu"
        )

    def nnunet_predict(self, suffix: str = "") -> float:
        options = "-tr", TRAINER + suffix, "-p", "brief", "-device", "cpu"
        self.planned().seconds(
            "swinmamba",
            "plan",
            "-d",
            1,
            "--name",
            "brief",
            "--epochs",
            1,
            "--iterations",
            1,
            "--set",
            "validation_iterations=1",
        )
        self.seconds("nnUNetv2_train", 1, "2d", 0, *options)
        self.seconds("swinmamba", "convert", "images", "../10/image", "-d", 1, "-o", "prepared")
        workers = "-npp", 0, "-nps", 0
        return self.seconds(
            "nnUNetv2_predict",
            "-i",
            "prepared",
            "-o",
            "out",
            "-d",
            1,
            "-c",
            "2d",
            "-f",
            0,
            *options,
            *workers,
        )


def write_inputs(folder: Path) -> None:
    for count, kind in itertools.product((10, 100, 1000), ("image", "label")):
        (folder / str(count) / kind).mkdir(parents=True)
        scans = itertools.cycle(sorted(DATA.glob(f"ROSSA/test/{kind}/*.png")))
        for number in range(count):
            shutil.copy(next(scans), folder / str(count) / kind / f"{number}.png")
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


def tasks(earlier: Path) -> Iterator[tuple[str, Callable[[Release], float], bool]]:
    """Each one's title, its timing, and whether the earlier release is timed too."""
    python, predict = Release.python, Release.predict
    old_weights = earlier / "nnunetv2_swinmamba/inference/models/fundus"
    yield "`Segmenter`, a CHASE-DB1 photograph", partial(python, function="fundus", image=PHOTOGRAPH), True
    yield "the same with 0.2.1's weights", partial(python, function=old_weights, image=PHOTOGRAPH), False
    yield "`predict`, that photograph", partial(predict, model="fundus", source=PHOTOGRAPH), True
    yield "`predict`, ten times its pixels", partial(predict, model="fundus", source="../large.jpg"), True
    for count in (10, 100):
        yield (
            f"`predict`, {count} OCT angiograms",
            partial(predict, model="octa", source=f"../{count}/image"),
            True,
        )
    for count in (10, 100):
        yield (
            f"`predict`, a cine run of {count} frames",
            partial(predict, model="coronary", source=f"../{count}.dcm"),
            False,
        )
    yield "a training step, default network", Release.training_step, True
    yield "a training step, nnU-Net's network", partial(Release.training_step, suffix="_StockNetwork"), False
    yield "`nnUNetv2_predict`, 10 OCT angiograms", Release.nnunet_predict, True
    yield (
        "`nnUNetv2_predict`, nnU-Net's network",
        partial(Release.nnunet_predict, suffix="_StockNetwork"),
        False,
    )
    for count in (100, 1000):
        images, labels = f"../{count}/image", f"../{count}/label"
        for command in (
            ("evaluate", labels, labels),
            ("convert", "folder", images, labels, "-d", 2, "--name", "A", "--overwrite"),
        ):
            yield (
                f"`{command[0]}`, {count} OCT angiograms",
                lambda release, words=command: release.seconds("swinmamba", *words),
                True,
            )
    yield (
        "`measure(mask)`, a CHASE-DB1 label",
        partial(python, function="measure", image="../mask.png"),
        False,
    )
    yield (
        "`measure(mask)`, ten times its pixels",
        partial(python, function="measure", image="../large mask.png"),
        False,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--earlier", type=Path, required=True, metavar="CHECKOUT")
    parser.add_argument(
        "--only", nargs="+", default=[""], metavar="WORD", help="the rows that hold one of these"
    )
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        write_inputs(Path(scratch))
        now, earlier = (
            Release(Path(scratch, "now")),
            Release(Path(scratch, "earlier"), arguments.earlier.resolve()),
        )
        for release in (now, earlier):
            release.work.mkdir()
            release.predict("octa", "../10/image/0.png")  # compiles the kernels
        print("| | now | 0.2.1 | times faster |\n| --- | --- | --- | --- |")
        for title, task, has_earlier in tasks(earlier.source):
            if any(word in title for word in arguments.only):
                ours, theirs = task(now), task(earlier) if has_earlier else None
                compared = f"{theirs:.2f} s | {theirs / ours:.1f}" if theirs else "|"
                print(f"| {title} | {ours:.2f} s | {compared} |", flush=True)


if __name__ == "__main__":
    main()
