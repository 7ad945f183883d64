"""Training, opening and sweeping: the functions and classes that `import grokscope` offers."""
