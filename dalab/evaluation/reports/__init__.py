"""Score tables, run comparisons and the HTML report."""
