"""From paths and tables to cases, and from a case to its scenes."""
