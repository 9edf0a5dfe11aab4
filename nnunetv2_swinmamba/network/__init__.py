"""One file for each part of the paper. Dimension names are listed in `nnunetv2_swinmamba.ops`."""
