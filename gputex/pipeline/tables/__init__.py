"""Cutting scenes into samples, computing their rows of features, and writing and reading tables of those."""
