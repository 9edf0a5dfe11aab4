"""What a model's outputs are."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from nnunetv2_swinmamba.errors import InputError

# A tree is connected, thinned and measured as vessels. A region, such as the optic disc, has an area.
Role = Literal["tree", "region"]


@dataclass(frozen=True)
class Output:
    name: str
    role: Role = "tree"


def outputs_named(classes: Sequence[str], regions: Collection[str] = ()) -> list[Output]:
    """The classes as outputs: trees, but for those in `regions`."""
    if unknown := sorted(set(regions) - set(classes)):
        raise InputError(f"--region {unknown[0]}: the classes are {', '.join(classes)}.")
    return [Output(name, "region" if name in regions else "tree") for name in classes]
