"""HTK's file formats, one module for each."""
