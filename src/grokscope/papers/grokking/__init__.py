"""Five papers on when and why networks grok. Each recipe has a small size and the paper's."""
