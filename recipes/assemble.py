"""Put a model and its layers into one folder, as they are shipped.

python recipes/assemble.py WORK/fundus WORK/artery_vein WORK/disc -o fundus
python recipes/assemble.py WORK/octa WORK/avascular_zone -o octa
"""

import argparse
from dataclasses import replace
from pathlib import Path

from nnunetv2_swinmamba.models.export import export_model
from nnunetv2_swinmamba.models.loading import load_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("layers", type=Path, nargs="*", help="each folder has its layer's name")
    parser.add_argument("-o", "--output", type=Path, required=True)
    arguments = parser.parse_args()
    layers = {folder.name: load_model(folder) for folder in arguments.layers}
    export_model(replace(load_model(arguments.model), layers=layers), arguments.output, float16=True)


if __name__ == "__main__":
    main()
