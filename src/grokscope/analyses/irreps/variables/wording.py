"""Plain names for the sites at which variables were found."""

import re
from collections.abc import Sequence

from grokscope.analyses.causal.sites import Place, Site

_PLAIN = {
    r"hook_embed": "the embedding",
    r"hook_pre": "the input of the hidden neurons",
    r"hook_post": "the hidden neurons",
    r"hook_post_(\d+)": r"the neurons of hidden layer \1",
    r"blocks\.(\d+)\.(?:attn\.hook_z|hook_attn_out)": r"the output of attention \1",
    r"blocks\.(\d+)\.mlp\.hook_post": r"the neurons of MLP \1",
    r"blocks\.(\d+)\.hook_mlp_out": r"the output of MLP \1",
    r"blocks\.(\d+)\.hook_resid_mid": r"the residual stream after attention \1",
    r"blocks\.(\d+)\.hook_resid_post": r"the residual stream after layer \1",
}


def place_name(place: Place) -> str:
    """Return "the neurons of MLP 0", or "the output of fc1" for a user's module."""
    for pattern, words in _PLAIN.items():
        if match := re.fullmatch(pattern, place.name):
            return match.expand(words)
    return f"the {'output of ' * (not place.name.startswith('input of '))}{place.name}"


def site_name(site: Site, positions: Sequence[str]) -> str:
    """Return the place's name with its position, as in "the neurons of MLP 0 at ="."""
    name = place_name(site.place)
    if (position := _position_name(site, positions)) is None:
        return name
    return f"{name} {'of' if name == 'the embedding' else 'at'} {position}"


def _position_name(site: Site, positions: Sequence[str]) -> str | None:
    if not isinstance(site.position, int):
        return None
    label = positions[site.position] if site.position < len(positions) else ""
    return label if label.isalpha() or label == "=" else f"position {site.position}"
