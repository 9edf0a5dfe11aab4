import base64
import csv
import html
import io
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.evaluation.pictures import COLOURS, backdrop_as_jpeg, error_picture, errors_as_png
from nnunetv2_swinmamba.evaluation.report import REPORT_FILES, write_report
from nnunetv2_swinmamba.evaluation.scoring import evaluate_folders
from nnunetv2_swinmamba.files.spreadsheet import write_csv


def read_page():
    return Path("report/report.html").read_text("utf-8")


def embedded(kind):
    found = re.findall(rf"data:image/{kind};base64,([\w+/=]+)", read_page())
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(data))).convert("RGB")) for data in found]


def outcome_counts(picture):
    return {
        outcome: (picture == COLOURS[outcome]).all(axis=-1).sum() for outcome in ("found", "missed", "false")
    }


def test_each_outcome_has_its_colour_and_the_image_shows_elsewhere():
    prediction, reference = np.array([[[1, 0, 1, 0]], [[1, 1, 0, 0]]], np.uint8)
    colours = [list(COLOURS[outcome]) for outcome in ("found", "missed", "false")]
    assert error_picture(prediction, reference).tolist() == [[*colours, [0, 0, 0]]]
    over_image = error_picture(prediction, reference, np.full((1, 4, 3), 100, np.uint8))
    assert over_image.dtype == np.uint8
    assert over_image.tolist() == [[*colours, [70, 70, 70]]]


def test_a_large_picture_shrinks_without_losing_a_thin_vessel():
    prediction, reference = np.zeros((2, 301, 4001), bool)
    reference[101] = prediction[202] = True
    errors = Image.open(io.BytesIO(errors_as_png(prediction, reference))).convert("RGB")
    backdrop = Image.open(io.BytesIO(backdrop_as_jpeg(np.zeros(reference.shape, np.uint16))))
    assert errors.size == backdrop.size == (1001, 76)
    assert outcome_counts(np.asarray(errors)) == {"found": 0, "missed": 1001, "false": 1001}


def test_the_page_is_self_contained_and_shows_the_worst_first(save_line, evaluate):
    for case, length in (("a", 12), ("b", 24), ("c", 5)):
        save_line(f"labels/{case}.png")
        save_line(f"out/{case}.png", length)
    evaluate("out", "labels", "--report", "report")
    assert sorted(path.name for path in Path("report").iterdir()) == sorted(REPORT_FILES)
    assert re.findall(r"<h3>(\w+)", read_page()) == ["c", "a", "b"]
    counts = [tuple(outcome_counts(picture).values()) for picture in embedded("png")]
    assert counts == [(5, 15, 0), (12, 8, 0), (20, 0, 4)]
    assert set(re.findall(r'(?:src="|href="|url\()(data:|#|.)', read_page())) == {"data:", "#"}


def test_pictures_show_both_sets_and_only_the_field_of_view(save_line, evaluate):
    for name, length in (("new.png", 24), ("old.png", 5), ("label.png", 20), ("view.png", 12)):
        save_line(name, length)
    evaluate(
        "new.png", "label.png", "--compare", "old.png", "--field-of-view", "view.png", "--report", "report"
    )
    assert [tuple(outcome_counts(picture).values()) for picture in embedded("png")] == [(12, 0, 0), (5, 7, 0)]


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({"photos/a.tif": (0, 200, 0)}, ["--images", "photos"]),
        ({"raw/imagesTr/a_0000.png": (0, 200, 0)}, []),
        ({f"raw/imagesTr/a_000{index}.png": grey for index, grey in enumerate((0, 200, 0))}, []),
    ],
)
def test_the_image_lies_under_the_colours(save_line, evaluate, files, options):
    save_line("raw/labelsTr/a.png")
    save_line("out/a.png")
    for name, colour in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Image.new("L" if isinstance(colour, int) else "RGB", (24, 16), colour).save(name)
    evaluate("out", "raw/labelsTr", "--report", "report", *options)
    (backdrop,) = embedded("jpeg")
    assert backdrop.mean() == pytest.approx(200 * 0.587 * 0.7, abs=1)


def test_names_stay_text_in_the_page_and_the_csv(save_line, evaluate):
    name = '=1+1,"<b onclick=x> é & {{ 7 }}'
    save_line(f"labels/{name}.png")
    save_line(f"<i>/{name}.png")
    scores, _ = evaluate("<i>", "labels", "--groups", ".+", "--report", "report")
    assert "<b onclick" not in read_page()
    assert "<title>&lt;i&gt;" in read_page()
    assert f"<h3>{name}" in html.unescape(read_page())
    (row,) = csv.DictReader(Path("report/cases.csv").read_text("utf-8-sig").splitlines())
    assert (row["case"], row["group"], row["dice"]) == (f"'{name}", f"'{name}", "1.0")
    assert scores["cases"][0]["case"] == name


@pytest.mark.parametrize(
    ("prefix", "names"),
    [
        ("'", ["=1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "＝1"]),
        ("", ["Image_01L", "561", "007", "1-2", "MAR1", "été", "01_h", "/data/1.png"]),
    ],
)
def test_only_names_that_a_spreadsheet_would_run_are_marked(tmp_path, prefix, names):
    write_csv(
        tmp_path / "a.csv", [{"case": name, "difference": -0.5} for name in names], ["case", "difference"]
    )
    _, *rows = csv.reader((tmp_path / "a.csv").read_text(encoding="utf-8").splitlines())
    assert rows == [[prefix + name, "-0.5"] for name in names]


def test_a_failed_report_leaves_the_earlier_one(save_line):
    save_line("out.png")
    save_line("label.png")
    evaluation = evaluate_folders(Path("out.png"), Path("label.png"))
    write_report(evaluation, Path("report"), "First")
    before = {path: path.read_bytes() for path in Path("report").iterdir()}
    Path("out.png").unlink()
    with pytest.raises(InputError, match=r"out\.png"):
        write_report(evaluation, Path("report"), "Second")
    assert {path: path.read_bytes() for path in Path("report").iterdir()} == before


def test_memory_holds_no_pixels_of_earlier_cases(save_line):
    shape, extra_cases = (400, 400), 12
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))

    def peak(cases):
        for case in range(cases):
            save_line(f"masks/{case}.png", shape=shape)
            Path("photos").mkdir(exist_ok=True)
            noise.save(f"photos/{case}.bmp")
        tracemalloc.start()
        try:
            evaluation = evaluate_folders(Path("masks"), Path("masks"), images=Path("photos"))
            write_report(evaluation, Path("report"), "Noise")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    few = peak(2)
    smallest_thing_to_keep = len(backdrop_as_jpeg(np.asarray(noise)))
    assert peak(2 + extra_cases) - few < extra_cases * smallest_thing_to_keep / 2
