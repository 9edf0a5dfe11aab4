"""The results folder, through which `predict` and `measure` both write. Its masks on disk are the truth."""
