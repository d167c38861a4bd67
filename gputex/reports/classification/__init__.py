"""What a classification shows, as text and as a page."""
