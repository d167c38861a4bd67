"""The ``cuda`` backend: each ``.cu`` file sits beside the module that launches it."""
