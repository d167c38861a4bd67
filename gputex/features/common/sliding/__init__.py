"""Histograms that slide over an image, for maps."""
