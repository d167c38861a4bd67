"""Grey-level co-occurrence, after Haralick."""
