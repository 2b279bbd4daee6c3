"""Training a network through the CRF loss. Only `fitting` and what it imports need torch."""
