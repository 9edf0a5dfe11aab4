import numpy as np
import pytest
import torch
from batchgeneratorsv2.transforms.spatial.spatial import SpatialTransform
from nnunetv2.training.loss.compound_losses import DC_and_CE_loss

from nnunetv2_swinmamba.training.soft_labels import MoveWithShares, RoundShares, SoftLabelLoss


def test_on_hard_labels_the_loss_is_nnunets():
    torch.manual_seed(0)
    logits, target = torch.randn(2, 2, 20, 20), (torch.rand(2, 1, 20, 20) < 0.2).short()
    stock = DC_and_CE_loss({"batch_dice": True, "smooth": 1e-5, "do_bg": False, "ddp": False}, {})
    torch.testing.assert_close(SoftLabelLoss()(logits, target), stock(logits, target))


@pytest.mark.parametrize(("sharpening", "shift"), [(1.1, 0), (0.9, 0), (1, 0.1), (1, -0.1)])
def test_the_loss_is_least_at_the_shares(sharpening, shift):
    shares = torch.linspace(0.05, 0.95, 100).view(1, 1, 10, 10)

    def loss(log_odds):
        return SoftLabelLoss()(torch.cat([0 * log_odds, log_odds], 1), shares)

    assert loss(shares.logit()) < loss(sharpening * shares.logit() + shift)


def test_a_vessel_under_half_a_pixel_wide_keeps_its_share_when_it_is_turned():
    np.random.seed(0)
    steps = torch.zeros(1, 60, 60, dtype=torch.int16)
    steps[:, 30], steps[:, :5] = 6, -1
    turn = SpatialTransform((32, 32), 0, False, p_rotation=1, rotation=(0.3, 0.3))
    moved = MoveWithShares(turn, 16)(image=steps.clamp_min(0) / 16, segmentation=steps)
    assert torch.equal(moved["segmentation"], moved["image"])
    assert moved["segmentation"].sum() == pytest.approx(32 / np.cos(0.3) * 6 / 16, rel=0.02)


def test_validation_sees_hard_labels():
    rounded = RoundShares(16)(segmentation=torch.tensor([[-1, 0, 7, 9, 16]], dtype=torch.int16))
    assert rounded["segmentation"].tolist() == [[0, 0, 0, 1, 1]]
