"""What each attention head attends to and moves, and what removing it does."""
