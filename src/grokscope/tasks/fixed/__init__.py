"""What all tasks on a fixed table share: settings, presets, splits and training."""
