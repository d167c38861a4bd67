"""Masks and label images: reading their objects, and placing those on the pixels or voxels of an image."""
