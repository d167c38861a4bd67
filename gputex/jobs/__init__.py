"""What the commands do, callable from Python. The package's top level offers the jobs and their settings."""
