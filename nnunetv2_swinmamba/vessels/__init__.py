"""Masks as trees of vessels. Imports no torch."""
