"""Reading images and masks, and writing nnU-Net raw data sets. Imports no torch."""
