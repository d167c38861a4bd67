"""Shapes that people draw in annotation tools and on maps: reading them, and filling them on an image's pixels."""
