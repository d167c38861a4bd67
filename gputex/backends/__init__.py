"""The arithmetic of every feature family. It knows nothing of files or models."""
