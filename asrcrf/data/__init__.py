"""Records (corpus, lexicon, language model) and one module per file format."""
