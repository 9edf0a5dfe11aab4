"""The nnU-Net trainers."""
