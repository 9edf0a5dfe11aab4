"""The demo and cross-validation, which drive nnU-Net's own steps."""
