import pytest
import torch
import torch.nn.functional as F
from trainers import brief

from nnunetv2_swinmamba import Segmenter, SWinMambaUNet
from nnunetv2_swinmamba.inference.view import View
from nnunetv2_swinmamba.inference.windows import windows_in_image
from nnunetv2_swinmamba.models.onnx_export import TOLERANCE, export_onnx

SMALL = {"widths": (4, 8), "block_stages": (1,)}


@pytest.mark.parametrize("local_contrast", [False, True])
def test_an_image_of_twice_the_size_gives_the_same_logits_enlarged(local_contrast):
    plain, halving = (
        SWinMambaUNet(1, 2, **SMALL, local_contrast=local_contrast, downscale=n) for n in (1, 2)
    )
    halving.load_state_dict(dict(plain.named_parameters()))
    images = torch.randn(1, 1, 32, 48)
    expected = F.interpolate(plain(images), scale_factor=2, mode="bilinear")
    torch.testing.assert_close(halving(F.interpolate(images, scale_factor=2)), expected)


@pytest.mark.parametrize("size", [(1, 1), (3, 70), (65, 33)])
def test_any_size_comes_back(size):
    assert SWinMambaUNet(1, 2, **SMALL, downscale=4)(torch.randn(1, 1, *size)).shape == (1, 2, *size)


def test_weights_from_before_the_option_were_trained_at_full_size():
    weights = SWinMambaUNet(1, 2, **SMALL).state_dict()
    weights["head.seg_layers.trained_with.options"] = torch.tensor([0, 2])
    SWinMambaUNet(1, 2, **SMALL).load_state_dict(weights)
    with pytest.raises(RuntimeError, match="downscale=1"):
        SWinMambaUNet(1, 2, **SMALL, downscale=2).load_state_dict(weights)


def test_a_lean_networks_windows_are_drawn_at_the_images_scale_and_it_exports(workspace):
    training = brief(body="lean", local_contrast=True, downscale=2, patch_size=128)
    training.run_training()
    segmenter = Segmenter.load(training.output_folder)
    image = torch.randint(1, 255, (128, 128), dtype=torch.uint8).numpy()
    corners, side = windows_in_image(segmenter, image, View())
    assert side == 64  # 8 pixels of a map that the downscale, the first stride and a stage have each halved
    assert sorted(corners[:, 0, corners.shape[2] // 2].tolist()) == [[0, 0], [0, 64], [64, 0], [64, 64]]
    assert export_onnx(segmenter.model, workspace / "model.onnx") < TOLERANCE
