"""The ``cpu`` backend: serial Numba kernels that release the GIL and run under a thread pool."""
