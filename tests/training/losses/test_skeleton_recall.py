import pytest
import torch
from nnunetv2.utilities.label_handling.label_handling import LabelManager
from torch.nn.functional import one_hot

from nnunetv2_swinmamba.training.losses.skeleton_recall import AppendCentreLines, WithSkeletonRecall

CLASSES = LabelManager({"background": 0, "vessel": 1, "ignore": 2}, None)
REGIONS = LabelManager({"background": 0, "vessel": [1, 2], "artery": 2}, [1, 2])
WEIGHT, OTHER_LOSS = 0.2, 3.0
THIN, THICK = (4, slice(2, 102)), (slice(12, 17), slice(2, 102))


def mask_of(*vessels):
    mask = torch.zeros(24, 104, dtype=torch.long)
    for vessel in vessels:
        mask[vessel] = 1
    return mask


def missed_share(logits, target, labels):
    def other_loss(_, seen):
        assert torch.equal(seen[0], target)
        return OTHER_LOSS

    with_lines = AppendCentreLines(labels)(segmentation=target)["segmentation"]
    loss = WithSkeletonRecall(other_loss, WEIGHT, labels)(logits[None], with_lines[None])
    return (loss.item() - OTHER_LOSS) / WEIGHT


def sure_of(*vessels):
    return 30.0 * one_hot(mask_of(*vessels), 2).permute(2, 0, 1)


@pytest.mark.parametrize(("found", "missed"), [((THIN, THICK), 0), ((THIN,), 0.5), ((THICK,), 0.5), ((), 1)])
def test_a_missed_thin_vessel_costs_as_much_as_a_thick_one(found, missed):
    # Thinning takes a few pixels off the thick vessel's ends.
    share = missed_share(sure_of(*found), mask_of(THIN, THICK)[None], CLASSES)
    assert share == pytest.approx(missed, abs=0.02)


@pytest.mark.parametrize("label", [mask_of(), 2 * mask_of(THICK)], ids=["empty", "ignored"])
def test_a_crop_without_vessels_adds_nothing(label):
    assert missed_share(sure_of(), label[None], CLASSES) == 0


def test_regions_count_equally():
    target = torch.stack([mask_of(THIN, THICK), mask_of(THIN)]).bool()
    logits = 60.0 * torch.stack([mask_of(THIN, THICK), mask_of()]) - 30
    assert missed_share(logits, target, REGIONS) == pytest.approx(0.5, abs=1e-5)
