"""The semi-Markov CRF: a linear score on word segments, which are arcs paired with LM states."""
