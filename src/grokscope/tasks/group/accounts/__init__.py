"""Three accounts of one group network, and a proof of how much of it they explain.

Characters: Chughtai et al. (2023). Cosets: Stander et al. (2024). ρ-sets: Wu et al. (2025).
docs/accounts.md has the methods.
"""
