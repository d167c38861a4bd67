"""Dividing an image into its textures, from scribbles or by clustering: arrays in, labels out."""
