"""The toolkit of the ``cuda`` backend. Each ``.cu`` file sits beside the module that launches it."""
