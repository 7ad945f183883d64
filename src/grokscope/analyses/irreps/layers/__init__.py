"""Per-layer analysis through hooks: where ab is computed, and the Clock or Pizza test."""
