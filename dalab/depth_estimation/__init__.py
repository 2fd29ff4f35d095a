"""Sources of depth. Each gives (H, W) float32 inverse depth with NaN for holes."""
