"""The IBSI's intensity-based statistics in the image's own units, and the size of the region."""
