"""The contrast family."""
