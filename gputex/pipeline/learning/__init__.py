"""Data sets, copies, folds, and the tasks of predicting classes or numbers."""
