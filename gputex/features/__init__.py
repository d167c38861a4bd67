"""One folder for each method; beside them, what methods share, sets of families, maps and regions."""
