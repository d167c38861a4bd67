"""The recipe, the first pass over the files, and the plan that they settle."""
