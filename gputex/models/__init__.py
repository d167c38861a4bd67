"""The three public models, how they are trained and applied, and their file."""
