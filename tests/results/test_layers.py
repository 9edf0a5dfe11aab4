"""Arteries, veins, the disc and the avascular zone, on their way through a results folder."""

import json
import shutil

import numpy as np
import pytest
from commands import by_image, contents, read_table, swinmamba
from drawn_vessels import CENTRE, SIDE, heading, straight
from PIL import Image

from nnunetv2_swinmamba import Anatomy, InputError, measure
from nnunetv2_swinmamba.results import pictures
from nnunetv2_swinmamba.results.profiling import read_scene
from nnunetv2_swinmamba.results.records import ANATOMY, Frame
from nnunetv2_swinmamba.workflows.corrections import corrected_images

COLOURS = np.array([(0, 0, 0), (255, 0, 0), (0, 0, 255), (0, 255, 0)], np.uint8)


@pytest.fixture
def experts(tmp_path):
    """A folder without records: spokes round a disc, with their classes in RGB."""
    classes = np.zeros((SIDE, SIDE), np.uint8)
    for spoke in range(12):
        classes[straight(CENTRE + 70 * heading(30 * spoke), 30 * spoke, 130, 7 + spoke % 2 * 3)] = (
            1 + spoke % 2
        )
    disc = np.hypot(*(np.indices(classes.shape) - CENTRE[:, None, None])) < 60
    for file, pixels in (
        ("masks/p/a.tif", classes > 0),
        ("artery_vein/p/a.png", COLOURS[classes]),
        ("disc/p/a.gif", disc),
    ):
        (tmp_path / "experts" / file).parent.mkdir(parents=True)
        Image.fromarray(pixels).save(tmp_path / "experts" / file)
    return tmp_path / "experts"


def paint(file, colour, rows, columns=(10, 30)):
    picture = Image.open(file).convert("RGB")
    picture.paste(colour, (columns[0], rows[0], columns[1], rows[1]))
    picture.save(file)


def numbers(folder):
    return {image: row | {"source": "", "best_frame": ""} for image, row in by_image(folder).items()}


def measured(folder, *options, **keywords):
    swinmamba("measure", folder, "-o", folder.parent / "later", *options, **keywords)
    return numbers(folder.parent / "later")


@pytest.mark.parametrize("file_format", ["png", "nifti"])
def test_the_layers_are_written_and_measured_alike_by_both_commands(
    eyes, predict, photos, scan, out, file_format
):
    predict(photos, scan, "--measure", "--format", file_format)
    picture = Image.open(out / "artery_vein/a.png")
    assert picture.mode == "P" and np.array_equal(picture, eyes["artery_vein"])
    assert np.array_equal(picture.convert("RGB"), COLOURS[eyes["artery_vein"]])
    assert np.array_equal(Image.open(out / "disc/scan_frame002.png"), 255 * eyes["disc"][:, :56])
    row = by_image(out)["a"]
    assert (row["status"], row["eye"], row["gradable"], row["fovea_row"]) == (
        "done",
        "right",
        "0.875",
        "32.0",
    )
    assert row["cause"] and not row["crae"] and "faz_area" not in row
    assert (out / "images.csv").read_text("utf-8").count('"cause"') == 1
    assert {row["vessel"] for row in read_table(out / "segments.csv")} == {"artery", "vein"}
    line = json.loads((out / "graphs/a.geojson").read_text())["features"][0]["properties"]
    assert line["classification"] == {"name": "artery"}
    assert {type(number) for number in line["measurements"].values()} <= {int, float}  # or QuPath refuses it
    assert measured(out) == numbers(out)
    before = contents(out)
    predict(photos, scan, "--format", file_format)
    assert contents(out) == before


def test_a_folder_without_layers_has_none_of_their_columns(predict, photos, out):
    predict(photos, "--measure")
    assert not {"crae", "eye", "gradable", "faz_area", "density_centre"} & set(by_image(out)["a"])
    assert "vessel" not in read_table(out / "segments.csv")[0]


@pytest.mark.parametrize(
    ("layer", "colour", "column"),
    [
        ("artery_vein", "blue", "vein_density"),
        ("disc", "red", "disc_diameter"),
        ("avascular_zone", "white", "faz_area"),
    ],
)
def test_an_edited_layer_stays_until_it_is_overwritten(eyes, predict, photos, out, layer, colour, column):
    eyes["avascular_zone"] = eyes["disc"]
    predict(photos, "--measure")
    before = contents(out)
    number = float(by_image(out)["a"][column])
    paint(out / layer / "a.png", colour, (19, 22) if layer == "artery_vein" else (28, 32), (10, 40))
    edited = (out / layer / "a.png").read_bytes()
    later = measured(out)
    assert later["a"]["status"] == "edited" and float(later["a"][column]) > number
    predict(photos / "b.png")
    assert numbers(out) == later
    (out / "masks/a.png").unlink()
    assert "other settings" in predict(photos, "--no-connect", fails=True)
    predict(photos)
    assert numbers(out) == later and (out / layer / "a.png").read_bytes() == edited
    with pytest.raises(InputError, match="no mask"), corrected_images(out, None):
        pass
    predict(photos, "--overwrite")
    assert contents(out) == before


@pytest.mark.parametrize("missing", ["artery_vein", "disc", "records"])
def test_a_layer_that_a_kill_left_out_is_named_and_made_again(eyes, predict, photos, out, missing):
    predict(photos, "--measure")
    before = contents(out)
    (out / missing / "a.png").unlink()
    predict(photos / "b.png")
    assert f"{missing}/a.png is missing" in by_image(out)["a"]["cause"]
    predict(photos)
    assert contents(out) == before


def test_a_vessel_is_added_or_erased_in_either_file(eyes, predict, photos, out):
    predict(photos / "a.png", "--measure")
    expected = eyes["artery_vein"].copy()
    strokes = [
        ("artery_vein", "red", (50, 53), 1),
        ("masks", "white", (58, 61), 3),
        ("masks", "black", (19, 22), 0),
        ("artery_vein", "black", (38, 43), 0),
    ]
    for folder, colour, rows, number in strokes:
        paint(out / folder / "a.png", colour, rows)
        expected[slice(*rows), 10:30] = number
        predict(photos / "a.png")
        row = by_image(out)["a"]
        assert float(row["area"]) == np.count_nonzero(expected) == measure(out / "masks/a.png").image["area"]
        assert float(row["artery_density"]) == pytest.approx(np.sum(expected == 1) / (56 * 64), 1e-4)
    assert measured(out) == numbers(out)
    with corrected_images(out, None) as data:
        assert np.array_equal(data.read_label(data.cases[0].label), expected > 0)


def test_a_layer_of_the_users_stands_in_for_the_models(eyes, predict, photos, out):
    (out / "disc").mkdir(parents=True)
    Image.fromarray(eyes["disc"].T).save(out / "disc/a.png")
    for options in ((), ("--overwrite",)):
        predict(photos, "--measure", *options)
        assert [row["disc_row"] for row in by_image(out).values()] == ["44.0", "30.0"]
        assert (out / "overlays/a.jpg").exists()


def test_a_layer_of_another_size_is_named_and_kept(eyes, predict, photos, out):
    predict(photos, "--measure")
    Image.new("L", (50, 40)).save(out / "disc/a.png")
    assert "disc/a.png: is 50×40 pixels, but" in predict(photos, fails=True)
    assert "disc/a.png: is 50×40 pixels, but" in measured(out, fails=True)["a"]["cause"]
    assert not by_image(out)["a"]["area"]
    predict(photos, "--overwrite")


def test_anyones_folder_is_measured_as_its_arrays_are(experts):
    shutil.copy(experts / "masks/p/a.tif", experts / "masks/b.tif")
    rows = measured(experts)
    assert float(rows["a"]["avr"]) == pytest.approx(0.7 * (0.88 / 0.95) ** 2.7, rel=0.05)
    assert (rows["a"]["status"], rows["a"]["cause"]) == ("done", "")
    assert "disc/b.png is missing" in rows["b"]["cause"]
    mask, classes, disc = (
        np.asarray(Image.open(next(experts.glob(f"{name}/p/*"))).convert("RGB"))
        for name in ("masks", "artery_vein", "disc")
    )
    given = measure(mask, "disc", anatomy=Anatomy(artery_vein=classes, disc=disc)).image
    assert given == measure(experts / "masks/p/a.tif", "disc").image
    assert given["crae"] == pytest.approx(float(rows["a"]["crae"]) * 1.8 / 120, rel=0.01)
    preview = np.asarray(Image.open(experts.parent / "later/previews/a.jpg")).astype(int)
    used = np.argwhere((preview > (150, 150, -1)).all(2) & (preview[..., 2] < 130)) - CENTRE
    assert len(used) and np.all(abs(np.hypot(*used.T) - 150) < 35)
    with pytest.raises(InputError, match="has greys"):
        measure(mask, anatomy=Anatomy(artery_vein=classes[..., 0] // 2))


def test_the_disc_gives_the_pixel_size_and_none_is_guessed(eyes, predict, photos, out):
    assert "needs a model that finds" in predict(photos, "--pixel-size", "disc", fails=True)
    predict(photos)
    Image.new("L", (64, 64)).save(out / "disc/b.png")
    later = measured(out, "--pixel-size", "disc", fails=True)
    predict(photos, "--pixel-size", "disc")
    predict(photos, "--measure")
    assert numbers(out) == later == measured(out, fails=True)
    assert (later["a"]["disc_diameter"], later["a"]["pixel_size_from"]) == ("1.8", "disc")
    assert not later["b"]["calibre"] and "no whole disc" in later["b"]["cause"]
    assert {row["unit"] for row in read_table(out / "segments.csv")} == {"mm"}
    assert read_scene(out / "masks/a.png", None, None, None).spacing.origin == "disc"
    predict(photos, "--pixel-size", 0.01)
    assert {row["pixel_size_from"] for row in by_image(out).values()} == {"option"}


def test_a_scans_side_gives_the_pixel_size(eyes, predict, photos, scan, out, caplog):
    zone = eyes["disc"]
    eyes.clear()
    eyes["avascular_zone"] = zone
    predict(photos)
    later = measured(out, "--scan-size", 3.2)
    predict(photos / "a.png", "--measure", "--scan-size", 3.2)
    predict(photos, "--measure")
    assert "mixes millimetres and pixels. Without a pixel size: b." in caplog.text
    row = numbers(out)["a"]
    assert row == later["a"] and (row["pixel_size"], row["pixel_size_from"]) == ("0.05", "scan")
    assert float(row["faz_area"]) == pytest.approx(zone.sum() * 0.05**2)
    assert row["density_centre"] and "crae" not in row
    assert "cannot go with" in predict(photos, "--scan-size", 3, "--pixel-size", 0.01, fails=True)
    assert "a square's side" in predict(scan, "--scan-size", 3, fails=True)
    assert "for OCT angiograms" in predict(photos, "--scan-size", 3, model="coronary", fails=True)
    for size in (0, 3000, "nan"):
        assert "such as 3 or 6" in predict(photos, "--scan-size", size, fails=True)


def test_the_gradable_area_of_a_large_photograph_takes_little_room():
    rows, columns = np.indices((1200, 1800), sparse=True)
    frame = Frame(name="a", shape=(1200, 1800), outline=[(100, 50), (1700, 90), (1650, 1150), (90, 1100)])
    gradable = frame.field_mask() & (np.hypot(rows - 300, columns - 300) > 500)
    frame.keep_gradable(gradable)
    assert (
        len(frame.ungradable) < 1000
        and np.mean((frame.gradable_mask() & frame.field_mask()) != gradable) < 0.002
    )


def test_no_colour_has_two_meanings():
    frame = Frame(
        name="a",
        shape=(1, 1),
        added="some",
        ungradable="some",
        fovea=(0, 0),
        measurements=[{"crae": 1}],
        products=["overlay", "centre_lines"],
    )
    legend = pictures.legend_of("abcdef", frame)
    frame.layer_digests = dict.fromkeys(ANATOMY, "")
    legend |= pictures.legend_of(["vessel"], frame)
    assert len(set(legend.values())) == len(legend) == 21
