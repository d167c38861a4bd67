"""Counting pairs of levels."""
