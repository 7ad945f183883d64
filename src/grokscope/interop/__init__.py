"""Other people's models: files, layouts of weights, modules and splits. No file's code is run."""
