"""Rival accounts of a group network, each scored by how much of the logits it predicts.

Characters: Chughtai et al. (2023). Cosets: Stander et al. (2024). ρ-sets: Wu et al. (2025).
docs/reference/accounts.md has the methods.
"""
