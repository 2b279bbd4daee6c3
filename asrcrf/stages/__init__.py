"""Thin typed functions: what a recipe or a shell script can call."""
