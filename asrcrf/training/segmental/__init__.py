"""Training the semi-Markov CRF."""
