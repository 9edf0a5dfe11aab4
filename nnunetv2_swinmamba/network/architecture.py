import math
from dataclasses import dataclass
from typing import Literal, get_args

Variant = Literal["full", "baseline", "m1", "m2", "m3"]


def round_up(number: int, multiple: int) -> int:
    return (number + multiple - 1) // multiple * multiple


@dataclass(frozen=True)
class Architecture:
    """Everything that shapes the network, apart from its input and output channels."""

    variant: Variant = "full"
    widths: tuple[int, ...] = (16, 32, 64, 128, 256)  # stage i works at 1 / 2^i of the resolution
    block_stages: tuple[int, ...] = (1, 2, 3)
    string_length: int = 9  # L
    window: int = 8  # s
    string_stride: int = 2  # α
    states: int = 8
    expand: int | float = 1  # a Mamba's inner width over the stage's width
    output_norm: bool = True  # normalise what each Mamba adds to the features
    local_contrast: bool = False  # see each pixel's contrast with its background, not its value
    downscale: int = 1  # see the image this many times smaller, and enlarge the logits again

    def __post_init__(self) -> None:
        if self.variant not in get_args(Variant):
            raise ValueError(f"variant must be one of {', '.join(get_args(Variant))}, not {self.variant!r}")
        if len(self.widths) < 2 or min(self.widths) < 2:
            raise ValueError(f"widths needs two or more stages of two or more channels, not {self.widths}")
        if not self.block_stages or not set(self.block_stages) <= set(range(len(self.widths))):
            raise ValueError(
                f"block_stages must name stages from 0 to {len(self.widths) - 1}, not {self.block_stages}"
            )
        if self.string_length < 3 or self.string_length % 2 == 0:
            raise ValueError(f"string_length must be odd and at least 3, not {self.string_length}")
        for name in ("window", "string_stride", "states", "downscale"):
            if getattr(self, name) < 1:
                raise ValueError(f"{name} must be at least 1, not {getattr(self, name)}")
        if self.expand <= 0:
            raise ValueError(f"expand must be positive, not {self.expand}")

    def inner_width(self, channels: int) -> int:
        return math.ceil(self.expand * channels)

    def stride(self, stage: int) -> int:
        """The image's pixels along one pixel of that stage's map."""
        return self.downscale * 2**stage

    @property
    def has_strings(self) -> bool:
        return self.variant not in ("baseline", "m1")

    @property
    def size_multiple(self) -> int:
        """Sides that are a multiple of this need no padding."""
        pooling = 2 ** (len(self.widths) - 1)
        windows = self.window * 2 ** max(self.block_stages) if self.has_strings else 1
        return self.downscale * math.lcm(pooling, windows)
