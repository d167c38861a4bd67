"""What a regression shows, as text and as a page."""
