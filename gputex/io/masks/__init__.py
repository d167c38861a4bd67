"""Masks and label images: finding the one that belongs to an image, and reading its objects."""
