"""What networks are trained on: data and splits."""
