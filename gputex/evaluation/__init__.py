"""Testing a model on samples that it has not seen, and scoring it with intervals."""
