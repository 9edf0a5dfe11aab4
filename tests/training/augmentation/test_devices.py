import pytest
import torch

from nnunetv2_swinmamba.training.augmentation.devices import AddLettering, AddShutter, Compress, LoseDetail
from nnunetv2_swinmamba.training.augmentation.photographs import AddLesions


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("change", [AddLettering, AddShutter, Compress, LoseDetail, AddLesions])
def test_a_change_alters_the_image_and_clears_only_the_label_that_it_covers(change, channels):
    torch.manual_seed(1)
    image = torch.randn(channels, 96, 80)
    result = change()(image=image.clone(), segmentation=torch.ones(1, 96, 80, dtype=torch.int16))
    is_changed, is_cleared = (result["image"] != image).any(0), result["segmentation"][0] == 0
    assert result["image"].shape == image.shape and result["image"].dtype == image.dtype
    assert is_changed.any() and is_changed[is_cleared].all()
    assert is_cleared.any() == (change in (AddLettering, AddShutter))
