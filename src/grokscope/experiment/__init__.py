"""Train, analyse, save: one run folder, safe to repeat."""
