"""One folder for each task, behind the protocols in `base`."""
