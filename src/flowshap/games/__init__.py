"""Games: what each coalition of players is worth. No estimator knows which one it plays."""
