"""Terms that are added to nnU-Net's cross-entropy and Dice."""
