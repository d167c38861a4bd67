"""Plain array code, written once for NumPy and CuPy: the readable definition of every result."""
