"""Kernel ridge regression with intervals."""
