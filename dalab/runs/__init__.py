"""Config loading, run directories and their tensor files."""
