"""Formulas as people type them. They are parsed here, and never run as Python."""
