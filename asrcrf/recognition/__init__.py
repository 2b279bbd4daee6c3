"""Recognisers: an acoustic model and a graph, tuned, saved and put to work."""
