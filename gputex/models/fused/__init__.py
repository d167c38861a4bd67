"""Steps of a prediction that would each take a GPU a dozen small launches, and CuPy seconds to compile."""
