"""The toolkit of the ``cpu`` backend, whose serial Numba kernels release the GIL and run under a thread pool."""
