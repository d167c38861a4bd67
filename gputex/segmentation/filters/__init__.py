"""Separable filters and enlarging, from which the features of single pixels are made."""
