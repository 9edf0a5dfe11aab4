"""The numbers that people publish, with a file for each family. docs/measurement.md defines each.

A new number is one function under `@feature`. The tables' columns follow the functions' order.
"""

from collections.abc import Collection

from nnunetv2_swinmamba.vessels.features import general, macula, retina
from nnunetv2_swinmamba.vessels.features.feature import Feature, Table

_FAMILIES = (general, retina, macula)
FEATURES = [each for family in _FAMILIES for each in vars(family).values() if isinstance(each, Feature)]


def columns_of(table: Table, present: Collection[str] = ()) -> list[str]:
    """In order: the columns that every row has, and those of the others that are `present` in some row."""
    listed = (each for each in FEATURES if each.table == table)
    return [column for each in listed for column in each.columns if not each.needs or column in present]
