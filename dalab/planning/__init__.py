"""Time budgets, config builders, the jobs of `fit` and `distill`, and multi-stage recipes."""
