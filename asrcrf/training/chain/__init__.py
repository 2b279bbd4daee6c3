"""Training of linear-chain CRFs, and the estimator `ChainCRF`."""
