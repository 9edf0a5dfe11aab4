"""The named trainers. Each is a set of settings, which a plans file can override."""

from types import MappingProxyType

from nnunetv2_swinmamba.network.architecture import Architecture
from nnunetv2_swinmamba.training.stock_trainer import nnUNetTrainerSWinMamba_StockTrainer
from nnunetv2_swinmamba.training.trainer import nnUNetTrainerSWinMamba

__all__ = [
    "nnUNetTrainerSWinMamba",
    "nnUNetTrainerSWinMamba_5epochs",
    "nnUNetTrainerSWinMamba_20epochs",
    "nnUNetTrainerSWinMamba_50epochs",
    "nnUNetTrainerSWinMamba_100epochs",
    "nnUNetTrainerSWinMamba_250epochs",
    "nnUNetTrainerSWinMamba_Baseline",
    "nnUNetTrainerSWinMamba_M1",
    "nnUNetTrainerSWinMamba_M2",
    "nnUNetTrainerSWinMamba_M3",
    "nnUNetTrainerSWinMamba_Paper",
    "nnUNetTrainerSWinMamba_StockNetwork",
    "nnUNetTrainerSWinMamba_StockTrainer",
]


class nnUNetTrainerSWinMamba_Paper(nnUNetTrainerSWinMamba):
    """Section 3.2 of the paper. AdamW without decay is Adam."""

    preset = MappingProxyType(
        {
            "block_stages": Architecture.block_stages,
            "expand": Architecture.expand,
            "local_contrast": False,
            "downscale": 1,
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
            "cpu_bfloat16": False,
            "augmentation": "geometric",
            "skeleton_recall": 0.0,
            "guiding": 0.0,
        }
    )


class nnUNetTrainerSWinMamba_Baseline(nnUNetTrainerSWinMamba):
    """Table 2's first row: the U-Net without blocks."""

    preset = MappingProxyType({"variant": "baseline"})


class nnUNetTrainerSWinMamba_M1(nnUNetTrainerSWinMamba):
    """Table 2: blocks that scan the whole map row by row."""

    preset = MappingProxyType({"variant": "m1"})


class nnUNetTrainerSWinMamba_M2(nnUNetTrainerSWinMamba):
    """Table 2: serpentine strings in the spatial domain alone."""

    preset = MappingProxyType({"variant": "m2"})


class nnUNetTrainerSWinMamba_M3(nnUNetTrainerSWinMamba):
    """Table 2: serpentine strings in the frequency domain alone."""

    preset = MappingProxyType({"variant": "m3"})


class nnUNetTrainerSWinMamba_StockNetwork(nnUNetTrainerSWinMamba):
    """The fair baseline: nnU-Net's own network under our recipe."""

    preset = MappingProxyType({"network": "stock"})


class nnUNetTrainerSWinMamba_5epochs(nnUNetTrainerSWinMamba):
    preset = MappingProxyType({"epochs": 5})


class nnUNetTrainerSWinMamba_20epochs(nnUNetTrainerSWinMamba):
    preset = MappingProxyType({"epochs": 20})


class nnUNetTrainerSWinMamba_50epochs(nnUNetTrainerSWinMamba):
    preset = MappingProxyType({"epochs": 50})


class nnUNetTrainerSWinMamba_100epochs(nnUNetTrainerSWinMamba):
    preset = MappingProxyType({"epochs": 100})


class nnUNetTrainerSWinMamba_250epochs(nnUNetTrainerSWinMamba):
    preset = MappingProxyType({"epochs": 250})
