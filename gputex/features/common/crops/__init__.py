"""Which crops of an image a mask leaves whole."""
