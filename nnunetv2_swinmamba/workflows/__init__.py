"""The demo, cross-validation and doctor, which drive the other parts."""
