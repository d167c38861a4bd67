"""Ranklets, after Masotti and Campanini."""
