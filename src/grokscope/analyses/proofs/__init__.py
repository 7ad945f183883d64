"""Certificates: lower bounds on the accuracy, proven from the weights."""
