"""The linear-chain CRF: its inputs, its label graph, its features and its scores."""
