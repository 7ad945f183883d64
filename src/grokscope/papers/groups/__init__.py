"""Chughtai, Chan and Nanda, "A Toy Model of Universality" (2023)."""
