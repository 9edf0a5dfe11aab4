"""The Numba back end. `operators.py` is the entry, and `kernels.py` holds what is compiled."""
