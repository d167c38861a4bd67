"""Where and how work runs: backends, chunks, threads, streams and first-use checks. It names no method."""
