"""Frames from a pretrained speech encoder in Hugging Face's format."""
