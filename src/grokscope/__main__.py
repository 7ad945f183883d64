"""The `grokscope` program, and `python -m grokscope`."""

from grokscope.cli import main as run

if __name__ == "__main__":
    run()
