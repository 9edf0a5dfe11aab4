import pytest
import torch

from nnunetv2_swinmamba.training.augmentation.photographs import AddSpots, ChangeColour, ChangeLight


@pytest.mark.parametrize("transform", [AddSpots, ChangeColour, ChangeLight])
@pytest.mark.parametrize("channels", [1, 3])
def test_the_image_changes_but_a_vessel_stays_dark_and_labelled(transform, channels):
    torch.manual_seed(0)
    label = torch.zeros(1, 48, 64)
    label[:, 20:23] = 1
    image = 0.05 * torch.randn(channels, 48, 64) - label
    results = [transform()(image=image.clone(), segmentation=label.clone()) for _ in range(20)]
    assert sum(not torch.equal(result["image"], image) for result in results) > 10
    for result in results:
        assert result["image"].shape == image.shape
        assert torch.equal(result["segmentation"], label)
        assert result["image"][:, 21].mean() < result["image"][:, [18, 24]].mean() - 0.2
