"""What `swinmamba doctor` looks at. A check that fails becomes a finding, so the others still run."""

import contextlib
import importlib.metadata
import io
import os
import platform
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from nnunetv2_swinmamba.errors import BackendError
from nnunetv2_swinmamba.files.nnunet_folders import VARIABLES

if TYPE_CHECKING:
    import torch

REQUIRED_PACKAGES = ("nnunetv2-swinmamba", "nnunetv2", "torch", "numba")
OPTIONAL_PACKAGES = ("triton", "mamba-ssm", "causal-conv1d")
REINSTALL = "Install nnunetv2-swinmamba again with pip, in the environment that runs nnU-Net."


class Finding(NamedTuple):
    status: Literal["ok", "note", "FAIL"]  # a note limits what can be done, but nothing is broken
    subject: str
    detail: str


def versions() -> Iterator[Finding]:
    yield Finding("ok", "Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}")
    for package in REQUIRED_PACKAGES + OPTIONAL_PACKAGES:
        try:
            yield Finding("ok", package, importlib.metadata.version(package))
        except importlib.metadata.PackageNotFoundError:
            if package in REQUIRED_PACKAGES:
                yield Finding("FAIL", package, f"Not installed. {REINSTALL}")
            else:
                yield Finding("note", package, "Not installed; only a GPU back end uses it.")


def devices() -> Iterator[Finding]:
    import torch

    yield Finding("ok", "cpu", f"{os.cpu_count()} cores, of which torch uses {torch.get_num_threads()}")
    for device in _torch_devices()[1:]:
        if device.type == "cuda":
            card = torch.cuda.get_device_properties(device)
            memory = f"{card.total_memory / 2**30:.0f} GiB"
            yield Finding("ok", str(device), f"{card.name}, sm_{card.major}{card.minor}, {memory}")
        else:
            yield Finding("ok", str(device), "Available; it runs the slow reference back end.")
    if not torch.cuda.is_available():
        cause = "No GPU or driver found" if torch.version.cuda else "This torch was built without CUDA"
        yield Finding("note", "cuda", f"{cause}. Give nnU-Net's commands -device cpu.")


def paths() -> Iterator[Finding]:
    for variable in VARIABLES:
        value = os.environ.get(variable)
        if not value:
            yield Finding("note", variable, f"Not set. nnU-Net's commands need it: export {variable}=FOLDER")
            continue
        folder = Path(value).absolute()
        nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        if not nearest.is_dir():
            yield Finding("FAIL", variable, f"{nearest} is not a folder. Point the variable at one.")
        elif not os.access(nearest, os.W_OK):
            yield Finding(
                "note", variable, f"{nearest} is read-only. To write there, change its permissions."
            )
        elif nearest != folder:
            yield Finding(
                "note", variable, f"{folder} does not exist yet. Create it, or correct the variable."
            )
        else:
            yield Finding("ok", variable, str(folder))


def trainers() -> Iterator[Finding]:
    from nnunetv2.utilities.find_objects import recursive_find_trainer_class_by_name

    from nnunetv2_swinmamba.training import presets

    for name in presets.__all__:
        try:
            with contextlib.redirect_stdout(io.StringIO()):  # nnU-Net narrates its search
                recursive_find_trainer_class_by_name(name)
        except Exception as error:
            yield Finding("FAIL", name, f"{type(error).__name__}: {error} {REINSTALL}")
        else:
            yield Finding("ok", name, "nnU-Net finds it.")


def backends() -> Iterator[Finding]:
    from nnunetv2_swinmamba.ops import backends

    for device in _torch_devices():
        for name in backends.BACKEND_NAMES:
            subject = f"{name} on {device}"
            try:
                difference = backends.check_backend(name, device)
            except BackendError as error:
                yield Finding(
                    "note" if isinstance(error, backends.BackendAbsent) else "FAIL", subject, str(error)
                )
            else:
                yield Finding("ok", subject, f"Agrees with the float64 reference to {difference:.0e}.")
    # The last device is the one that training would use, and a forced back end need not suit the others.
    try:
        yield Finding("ok", f"choice on {device}", backends.backend_for(device).name)
    except BackendError as error:
        yield Finding("FAIL", f"choice on {device}", str(error))


def _torch_devices() -> list["torch.device"]:
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    cards = [f"cuda:{index}" for index in range(count)]
    apple = ["mps"] if torch.backends.mps.is_available() else []
    return [torch.device(name) for name in ("cpu", *apple, *cards)]


SECTIONS: dict[str, Callable[[], Iterator[Finding]]] = {
    "Versions": versions,
    "Devices": devices,
    "nnU-Net's folders": paths,
    "Trainers": trainers,
    "Back ends": backends,
}


def examine(section: str) -> Iterator[Finding]:
    try:
        yield from SECTIONS[section]()
    except Exception as error:
        yield Finding("FAIL", "cannot check", f"{type(error).__name__}: {error}. {REINSTALL}")
