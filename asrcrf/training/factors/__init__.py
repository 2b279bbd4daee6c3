"""CRFs made of clique templates, on graphs of any shape."""
