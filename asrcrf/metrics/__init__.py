"""Edit distance, error rates and confidence intervals."""
