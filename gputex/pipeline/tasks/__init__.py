"""What is to be predicted: classes or numbers. Each task owns its labels, folds, estimator and metrics."""
