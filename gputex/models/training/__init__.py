"""From labelled images to a fitted model: its samples, their copies and groups, and the trainers."""
