"""One module per method: check arguments, call a backend, name the results."""
