"""Stateless tensor functions.

Those used in a training step neither synchronise with the device nor produce data-dependent shapes.
"""

# The label of pixels that are excluded from losses and metrics.
IGNORE_INDEX = 255
