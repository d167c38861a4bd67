"""Multilinear partial least squares."""
