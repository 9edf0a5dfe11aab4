"""Loading and exporting models, and segmenting pictures with them."""
