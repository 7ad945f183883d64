"""From a model and its task to typed results. Nothing here plots or touches files."""
