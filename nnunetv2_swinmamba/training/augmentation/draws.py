"""Random numbers from torch's generator, which the pipeline seeds for each crop."""

import torch


def uniform(low: float, high: float) -> float:
    return torch.empty(()).uniform_(low, high).item()


def one_of(numbers: range) -> int:
    return int(torch.randint(numbers.start, numbers.stop, ()))
