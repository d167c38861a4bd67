"""What every other folder builds on: images and their axes, array helpers, argument checks and errors."""
