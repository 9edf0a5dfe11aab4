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
    from nnunetv2_swinmamba.results.measuring import measure
    from nnunetv2_swinmamba.results.profiling import profile
    from nnunetv2_swinmamba.vessels.anatomy import Anatomy
    from nnunetv2_swinmamba.vessels.graph import vessel_graph

__all__ = [
    "Anatomy",
    "InputError",
    "SWinMambaUNet",
    "Segmenter",
    "measure",
    "profile",
    "read_frames",
    "vessel_graph",
]
_MODULES = {
    "Anatomy": "vessels.anatomy",
    "InputError": "errors",
    "SWinMambaUNet": "network.unet",
    "Segmenter": "inference.segmenter",
    "measure": "results.measuring",
    "profile": "results.profiling",
    "read_frames": "files.images",
    "vessel_graph": "vessels.graph",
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
