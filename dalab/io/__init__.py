"""Reading and writing images, videos, labels, classes, depth maps, weights and output directories."""
