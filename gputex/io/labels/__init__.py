"""Label tables: which files to use, and the class, targets and group of each."""
