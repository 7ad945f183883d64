"""The program on the page, where the reader runs it beside the network."""
