"""The distribution of the intensities themselves."""
