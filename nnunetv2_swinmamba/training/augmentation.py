from batchgeneratorsv2.transforms.base.basic_transform import BasicTransform
from batchgeneratorsv2.transforms.spatial.spatial import SpatialTransform
from batchgeneratorsv2.transforms.utils.compose import ComposeTransforms
from batchgeneratorsv2.transforms.utils.random import RandomTransform
from nnunetv2.utilities.label_handling.label_handling import LabelManager

from nnunetv2_swinmamba.settings import Settings
from nnunetv2_swinmamba.training.skeleton_recall import AppendCentreLines


def adapt_transforms(stock: ComposeTransforms, settings: Settings, labels: LabelManager) -> BasicTransform:
    transforms = stock.transforms
    if settings.augmentation == "geometric":
        # In two dimensions, nnU-Net's RandomTransforms are exactly its changes of intensity.
        transforms = [transform for transform in transforms if not isinstance(transform, RandomTransform)]
        spatial = next(transform for transform in transforms if isinstance(transform, SpatialTransform))
        spatial.p_rotation, spatial.p_scaling = 0.5, 0
    if settings.skeleton_recall:
        transforms = [*transforms, AppendCentreLines(labels)]
    return ComposeTransforms(transforms)
