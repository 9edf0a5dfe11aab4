"""The Triton back end. `operators.py` is the entry, and `mamba_core.py` chains the kernels.

Kernel arguments in capitals are fixed at compile time. Tiles are powers of two, masked at the edges.
Every offset that grows with the batch is int64. Whatever the input's type, arithmetic is float32.
"""
