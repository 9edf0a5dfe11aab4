"""SWinMamba for stock nnU-Net v2.

A `.pth` file imports this module at every interpreter start, so it loads nothing but `os`.
"""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from nnunetv2_swinmamba.errors import InputError
    from nnunetv2_swinmamba.files.images import read_frames
    from nnunetv2_swinmamba.inference.segmenter import Segmenter
    from nnunetv2_swinmamba.network.unet import SWinMambaUNet
    from nnunetv2_swinmamba.vessels.measurement import measure

__all__ = ["InputError", "SWinMambaUNet", "Segmenter", "measure", "read_frames"]
_MODULES = {
    "InputError": "errors",
    "SWinMambaUNet": "network.unet",
    "Segmenter": "inference.segmenter",
    "measure": "vessels.measurement",
    "read_frames": "files.images",
}


def _register_trainers() -> None:
    """Add our trainers to nnU-Net's search path: once, and after the user's own folders."""
    lookup = __path__[0] + os.sep + "trainer_lookup"
    folders = [folder for folder in os.environ.get("nnUNet_extTrainer", "").split(os.pathsep) if folder]  # noqa: SIM112
    if lookup not in folders:
        os.environ["nnUNet_extTrainer"] = os.pathsep.join([*folders, lookup])  # noqa: SIM112


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


_register_trainers()
