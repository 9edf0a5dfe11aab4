"""Scores of vessel masks against references, and the report on them. Nothing here imports torch."""
