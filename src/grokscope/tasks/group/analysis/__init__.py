"""The measurements of Chughtai, Chan and Nanda (2023), with controls."""
