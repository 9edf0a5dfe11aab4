import devices
import numpy as np
import pytest
import shipped
import torch
from commands import read_table, swinmamba
from PIL import Image
from public_data import avascular_zones
from safetensors.torch import load_file
from skimage import data
from skimage.measure import label

from nnunetv2_swinmamba import InputError, Segmenter, SWinMambaUNet
from nnunetv2_swinmamba.evaluation.metrics import score_masks
from nnunetv2_swinmamba.models.loading import SHIPPED_MODELS
from nnunetv2_swinmamba.vessels.anatomy import ARTERY, VEIN

NAMES = ["fundus", "octa", "coronary"]
RETINA = np.asarray(Image.fromarray(data.retina()).reduce(2))


@pytest.mark.parametrize("name", NAMES)
def test_a_model_is_small_and_has_its_card(name):
    folder = SHIPPED_MODELS / name
    assert sum(file.stat().st_size for file in folder.rglob("*")) <= 6e6
    tensors = [tensor for file in folder.rglob("*.safetensors") for tensor in load_file(file).values()]
    assert {tensor.dtype for tensor in tensors if tensor.is_floating_point()} == {torch.float16}
    assert "research use only" in (folder / "README.md").read_text(encoding="utf-8").lower()


@pytest.mark.parametrize("name", NAMES)
@torch.no_grad()
def test_a_model_keeps_its_answer_under_the_autocast_of_a_gpu(name):
    segmenter = Segmenter.load(name, device="cpu")
    (network,) = segmenter.model.networks.values()
    image = data.retina()[400:528, 250:378]
    tile = segmenter.preprocess(image if name != "octa" else 255 - image).data[None]
    with torch.autocast("cpu", torch.float16):
        half = network(tile)
    assert (half.float().softmax(1) - network(tile).softmax(1)).abs().mean() < 2e-3


def test_fundus_finds_one_tree_in_another_cameras_photograph_at_any_size():
    segmenter = Segmenter.load("fundus")
    photograph = Image.fromarray(data.retina())
    large, small = (segmenter(np.asarray(photograph.resize((side, side)))) for side in (2000, 500))
    for mask in (large, small):
        radius = np.hypot(*(np.indices(mask.shape) / len(mask) - 0.498))
        assert 0.04 < mask[radius < 0.49].mean() < 0.15
        assert mask[(radius > 0.48) & (radius < 0.495)].mean() < 0.06
        assert not mask[radius > 0.495].any()
        assert np.bincount(label(mask)[mask]).max() > 0.8 * mask.sum()
    assert score_masks(small, large.reshape(500, 4, 500, 4).mean((1, 3)) > 0.5)["dice"] > 0.85


@pytest.mark.parametrize("name", NAMES)
def test_a_model_gives_the_score_that_its_card_counts(real_data, name):
    recorded = shipped.read_records(shipped.SCORES / f"shipped-{name}.csv")[0]
    example = next(iter(shipped.SETS[name]().values()))[0]
    measured = score_masks(Segmenter.load(name)(example.image()), example.label())
    for score in ("dice", "cldice"):
        assert measured[score] == pytest.approx(float(recorded[score]), abs=2e-3)


@pytest.mark.parametrize("name", NAMES)
def test_a_card_shows_the_committed_scores(name):
    assert shipped.table(name) in (SHIPPED_MODELS / name / "README.md").read_text(encoding="utf-8")


@torch.no_grad()
def test_the_fundus_weights_load_only_into_a_network_that_computes_what_they_learned():
    weights = load_file(SHIPPED_MODELS / "fundus/fold_all.safetensors")
    shape = {"block_stages": (2, 3), "expand": 0.25, "body": "lean"}
    with pytest.raises(RuntimeError, match="trained with local_contrast=True"):
        SWinMambaUNet(3, 2, **shape).load_state_dict(weights, strict=False)
    network, images = SWinMambaUNet(3, 2, local_contrast=True, **shape), torch.randn(1, 3, 64, 64)
    network.load_state_dict(weights)
    torch.testing.assert_close(
        network.forward(images), Segmenter.load("fundus", device="cpu").model.networks["all"](images)
    )


@pytest.mark.parametrize("name", NAMES)
def test_a_blank_image_has_no_vessels(name):
    for image in (np.zeros((300, 300), np.uint8), np.full((40, 300, 3), 200, np.uint8), np.ones((1, 1))):
        assert not Segmenter.load(name)(image).any()


@pytest.mark.parametrize("device", [devices.on_film, devices.cropped])
def test_fundus_needs_neither_a_black_surround_nor_a_round_field(device):
    segmenter = Segmenter.load("fundus")
    image, expected = device(RETINA, segmenter(RETINA))
    assert score_masks(segmenter(image), expected)["dice"] > 0.85


def test_octa_finds_the_scan_and_its_scale_in_an_export(real_data):
    segmenter, example = Segmenter.load("octa"), shipped.rossa("val")[0]
    image, expected = devices.exported(example.image(), example.label(), 1024, ground=0)
    mask = segmenter(image)
    assert score_masks(mask, expected)["dice"] > 0.88
    assert not mask[1024:].any()
    (quarter,) = segmenter.examine([image[:400, 100:500]])
    assert quarter.view.zoom == pytest.approx(320 / 1024, rel=0.4)


def test_a_picture_of_the_wrong_kind_is_refused_unless_forced_and_a_poor_one_comes_first(tmp_path):
    (photos := tmp_path / "photos").mkdir()
    poor = devices.degraded(RETINA, None, blur=5, light=0.08)[0]
    for name, image in (("a good", RETINA), ("cat", data.cat()), ("poor", poor)):
        Image.fromarray(image).save(photos / f"{name}.png")
    command = "predict", photos, "-m", "fundus", "-o", tmp_path / "out"
    assert "does not look like a fundus photograph" in swinmamba(*command, fails=True)
    good, cat, poor = read_table(tmp_path / "out/images.csv")
    assert [row["status"] for row in (good, cat, poor)] == ["done", "refused", "doubtful"]
    assert float(poor["confidence"]) < float(good["confidence"])
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert page.index("overlays/poor.jpg") < page.index("overlays/a%20good.jpg")
    assert not (tmp_path / "out/masks/cat.png").exists()
    swinmamba(*command, "--force")
    assert read_table(tmp_path / "out/images.csv")[1]["status"] == "doubtful"
    for name in ("octa", "coronary"):
        with pytest.raises(InputError, match="Use -m fundus"):
            Segmenter.load(name)(RETINA)


def test_fundus_finds_the_anatomy_of_another_cameras_photograph():
    segmenter = Segmenter.load("fundus")
    anatomy, mirrored = segmenter.anatomy(RETINA), segmenter.anatomy(RETINA[:, ::-1])
    np.testing.assert_allclose(np.argwhere(anatomy.disc).mean(0) / len(RETINA), (0.46, 0.155), atol=0.02)
    np.testing.assert_allclose(np.divide(anatomy.fovea, len(RETINA)), (0.495, 0.5), atol=0.02)
    classes, again = anatomy.artery_vein, mirrored.artery_vein[:, ::-1]
    np.testing.assert_array_equal(classes > 0, segmenter(RETINA))
    assert np.mean((classes == again)[(classes > 0) & (again > 0)]) > 0.8
    assert RETINA[classes == ARTERY, 1].mean() > RETINA[classes == VEIN, 1].mean()  # veins are darker


def test_a_crop_without_a_disc_gets_none():
    anatomy = Segmenter.load("fundus", field_diameter=len(RETINA)).anatomy(RETINA[100:300, 300:550])
    assert not anatomy.disc.any()
    assert anatomy.fovea is None


def test_octa_takes_scans_of_the_deep_plexus_and_finds_their_zone(real_data):
    segmenter = Segmenter.load("octa")
    for example in avascular_zones()[1::4]:
        zone = segmenter.anatomy(example.image()).avascular_zone
        assert score_masks(zone, example.label())["dice"] > 0.7
    assert not segmenter.anatomy(shipped.rossa("test")[0].image()[:110]).avascular_zone.any()
