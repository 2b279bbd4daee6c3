"""Training MLP detectors. Only `networks` imports torch."""
