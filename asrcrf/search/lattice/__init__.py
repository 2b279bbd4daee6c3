"""Operations on word lattices. Each takes a whole set, and scores for which higher is better."""
