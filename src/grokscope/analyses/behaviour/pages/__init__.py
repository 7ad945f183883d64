"""The part of the page that shows a sequence task and what the model answers."""
