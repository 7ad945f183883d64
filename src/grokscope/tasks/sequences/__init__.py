"""Tasks whose examples are sequences of tokens, drawn anew for each step."""
