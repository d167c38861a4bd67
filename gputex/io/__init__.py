"""Reading images, masks and label tables, and writing result tables and maps."""
