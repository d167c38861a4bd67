"""Dividing one image into textures, from scribbles or by clustering."""
