"""Programs for transformers on sequences: heads as rules, and the rest as a few cases."""
