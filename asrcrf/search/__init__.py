"""Graphs, and the dynamic programmes that run on them."""
