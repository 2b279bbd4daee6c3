"""Loading, planning, caching and running recipes."""
