"""What a model answers, and the one rule for its outcome."""
