"""CHASE-DB1: fundus photographs of both eyes of 14 children."""

from pathlib import Path

from dataset_conversion.published import convert_listed

_REFERENCE = "Fraz et al., IEEE TBME 59(9), 2012, doi:10.1109/TBME.2012.2205687"
_EXPECTATION = (
    "CHASE-DB1 has 28 images, Image_01L.jpg to Image_14R.jpg, with labels like Image_01L_1stHO.png. Get "
    "CHASEDB1.zip from Kingston University's research data repository, https://researchdata.kingston.ac.uk/96/"
)


def convert_chase_db1(source: Path, dataset_id: int, *, folds: int = 5, overwrite: bool = False) -> Path:
    """The first observer's labels are the reference. A child's two eyes share a fold."""
    children = {f"Image_{child:02d}{eye}": f"child_{child:02d}" for child in range(1, 15) for eye in "LR"}
    options = {"name": "CHASEDB1", "reference": _REFERENCE, "folds": folds, "overwrite": overwrite}
    return convert_listed(source, dataset_id, children, "_1stHO", _EXPECTATION, **options)
