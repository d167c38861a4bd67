"""Classifiers, decompositions and their validation. They see only arrays."""
