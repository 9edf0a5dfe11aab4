import math
from dataclasses import dataclass
from typing import Literal, get_args

Variant = Literal["full", "baseline", "m1", "m2", "m3"]
Body = Literal["paper", "lean"]
_WIDTHS = {"paper": (16, 32, 64, 128, 256), "lean": (32, 48, 64, 96, 128)}
_FIRST_STRIDES = {"paper": 1, "lean": 2}
CONTRAST_CELL = 8  # pixels: the lean body's local contrast takes medians over five of these


def round_up(number: int, multiple: int) -> int:
    return (number + multiple - 1) // multiple * multiple


@dataclass(frozen=True)
class Architecture:
    """Everything that shapes the network, apart from its input and output channels."""

    variant: Variant = "full"  # the row of the paper's Table 2
    widths: tuple[int, ...] = ()  # channels of each stage, which halves the resolution; () is the body's own
    block_stages: tuple[int, ...] = (1, 2, 3)  # the stages with a block, from 0
    string_length: int = 9  # L: the windows in a string
    window: int = 8  # s: a window's side
    string_stride: int = 2  # α: the step from one window to the next
    states: int = 8  # of a Mamba
    expand: int | float = 1  # a Mamba's inner width over the stage's width
    output_norm: bool = True  # normalise what each Mamba adds to the features
    # See each pixel's contrast with its background, not its value. That helps under a photograph's uneven
    # light, but structures much wider than 20 pixels count as background.
    local_contrast: bool = False
    downscale: int = 1  # see the image this many times smaller, and enlarge the logits again
    body: Body = "paper"  # the convolutions around the blocks
    first_stride: int = 0  # the first stage works at 1 / this of the resolution; 0 is the body's own

    def __post_init__(self) -> None:
        if self.body not in get_args(Body):
            raise ValueError(f"body must be one of {', '.join(get_args(Body))}, not {self.body!r}")
        object.__setattr__(self, "widths", self.widths or _WIDTHS[self.body])
        object.__setattr__(self, "first_stride", self.first_stride or _FIRST_STRIDES[self.body])
        if self.first_stride not in (1, _FIRST_STRIDES[self.body]):
            raise ValueError(f"first_stride must be 1, or 2 in the lean body, not {self.first_stride}")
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
        return self.downscale * self.first_stride * 2**stage

    @property
    def has_strings(self) -> bool:
        return self.variant not in ("baseline", "m1")

    @property
    def size_multiple(self) -> int:
        """Sides that are a multiple of this need no padding."""
        pooling = 2 ** (len(self.widths) - 1)
        windows = self.window * 2 ** max(self.block_stages) if self.has_strings else 1
        cell = CONTRAST_CELL if self.body == "lean" and self.local_contrast else 1
        return math.lcm(self.stride(0) * math.lcm(pooling, windows), self.downscale * cell)
