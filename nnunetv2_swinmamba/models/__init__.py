"""What a model is: its settings and manifest, and how it is built, loaded and exported."""
