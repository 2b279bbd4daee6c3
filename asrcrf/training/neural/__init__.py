"""Training a network through the CRF loss. `trainer` ties it together, and imports torch late."""
