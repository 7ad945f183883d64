"""Plain PyTorch modules. They are the definitions that every fast path is tested against."""
