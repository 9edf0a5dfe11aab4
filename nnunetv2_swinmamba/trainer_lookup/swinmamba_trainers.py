"""nnU-Net imports every module of this folder when it looks for a trainer by name."""

from nnunetv2_swinmamba.training.presets import *  # noqa: F403
