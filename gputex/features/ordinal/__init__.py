"""Histograms of the local shape of ranks."""
