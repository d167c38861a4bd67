"""From scenes to samples to rows; and the tables that were stored."""
