"""From a scene to a map, block by block."""
