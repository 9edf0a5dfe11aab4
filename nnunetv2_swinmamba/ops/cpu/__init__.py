"""The Numba back end.

Numba's cache notices edits only to the file that holds a kernel, not to the files it calls into. After
editing one of these files, delete this folder's `__pycache__`.
"""
