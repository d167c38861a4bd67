"""Units of work, workers, the cluster, checkpoints and outputs."""
