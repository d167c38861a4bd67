"""The angle measure technique, after Brondum."""
