"""What an exploration shows."""
