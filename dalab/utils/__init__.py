"""Errors, console output, file writing, distributed communication, concurrency and devices."""
