"""Learning to segment with a classifier of tiles, from scribbles or by clustering."""
