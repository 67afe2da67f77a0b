"""The shapes in which calls are written: by providers, in files and in replies."""
