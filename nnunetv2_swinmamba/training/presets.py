"""The named trainers. Each is a set of settings, which a plans file can override."""

from types import MappingProxyType

from nnunetv2_swinmamba.training.trainer import nnUNetTrainerSWinMamba

__all__ = [
    "nnUNetTrainerSWinMamba",
    "nnUNetTrainerSWinMamba_Baseline",
    "nnUNetTrainerSWinMamba_M1",
    "nnUNetTrainerSWinMamba_M2",
    "nnUNetTrainerSWinMamba_M3",
    "nnUNetTrainerSWinMamba_Paper",
    "nnUNetTrainerSWinMamba_StockNetwork",
]


class nnUNetTrainerSWinMamba_Paper(nnUNetTrainerSWinMamba):
    """Section 3.2 of the paper. AdamW without decay is Adam."""

    preset = MappingProxyType(
        {
            "epochs": 800,
            "iterations": "pass",
            "batch_size": 1,
            "optimizer": "adamw",
            "learning_rate": 1e-4,
            "warmup": 0.0,
            "weight_decay": 0.0,
            "adam_epsilon": 1e-8,
            "gradient_limit": 0.0,
            "oversampling": 0.0,
            "background_prior": False,
            "augmentation": "geometric",
            "skeleton_recall": 0.0,
        }
    )


class nnUNetTrainerSWinMamba_Baseline(nnUNetTrainerSWinMamba):
    preset = MappingProxyType({"variant": "baseline"})


class nnUNetTrainerSWinMamba_M1(nnUNetTrainerSWinMamba):
    preset = MappingProxyType({"variant": "m1"})


class nnUNetTrainerSWinMamba_M2(nnUNetTrainerSWinMamba):
    preset = MappingProxyType({"variant": "m2"})


class nnUNetTrainerSWinMamba_M3(nnUNetTrainerSWinMamba):
    preset = MappingProxyType({"variant": "m3"})


class nnUNetTrainerSWinMamba_StockNetwork(nnUNetTrainerSWinMamba):
    """The fair baseline: nnU-Net's own network under our recipe."""

    preset = MappingProxyType({"network": "stock"})
