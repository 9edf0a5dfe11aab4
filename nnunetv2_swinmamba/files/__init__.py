"""Reading pictures and masks, finding and pairing them, and writing safely. Imports no torch."""
