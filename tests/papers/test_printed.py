import pytest

import grokscope as gs
from grokscope.papers import printed
from grokscope.papers.agreement import Agreement
from grokscope.papers.groups.tables import _key_claim


def test_the_printed_tables_agree_with_one_another():
    """Which would show a slip in copying them."""
    runs, means = printed.table("groups-tables-5-6"), printed.table("groups-table-3")
    for row in means.to_dict("records"):
        own = runs[(runs["group"] == row.pop("group")) & (runs["model"] == row.pop("model"))]
        for name, text in ((name, text) for name, text in row.items() if text):
            mean = own[name].str.rstrip("%").astype(float).mean()
            rounding = {"abs": 0.011} if "e" not in text else {"rel": 0.01}
            assert mean == pytest.approx(float(text.rstrip("%")), **rounding)


@pytest.mark.parametrize("name", ["A5", "S5"])
def test_the_printed_irreps_get_our_names(name):
    known = {irrep.name for irrep in gs.group(name).irreps}
    for theirs in printed.table("groups-tables-5-6").query("group == @name")["key_irreps"]:
        assert {
            *_key_claim(Agreement(False, True), name, theirs, "standard").printed.split(", ")
        } <= known
