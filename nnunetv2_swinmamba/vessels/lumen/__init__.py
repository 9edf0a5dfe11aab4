"""One vessel between two points: its course, its diameters, and what they would be in health."""
