"""From published sets and users' folders to nnU-Net's raw data sets. Imports no torch."""
