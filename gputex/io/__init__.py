"""Images, label tables, result tables and model files."""
