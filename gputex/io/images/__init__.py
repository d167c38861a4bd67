"""Image files, with one module for each format. Readers give stored values; turning them grey is a later step."""
