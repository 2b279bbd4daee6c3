"""Time asrcrf beside its peers. Run it as `python -m scripts.benchmark`."""
