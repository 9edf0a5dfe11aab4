"""Changes to the training crops, beside or instead of nnU-Net's."""
