import torch

from dataset_conversion.errors import InputError


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, or else CUDA if there is one, or else the CPU.

    Apple's GPU is used only on request: it would run the reference ops, and the CPU has compiled ones.
    """
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
        module = torch.get_device_module(device)
    except RuntimeError:
        raise InputError(f"{name!r} is not a device. Use cpu, cuda, cuda:1 or mps.") from None
    if not module.is_available() or (device.index or 0) >= module.device_count():
        raise InputError(f"The device {name} is not available. Use --device cpu.")
    return device
