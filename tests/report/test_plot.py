import base64

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from grokscope.figures.plot import inline, pack


@given(st.floats(0, 1) | st.floats(0.9999, 1))
def test_a_charts_data_is_0_or_1_only_if_the_value_is(share):
    text = inline(pd.DataFrame({"step": [123456.0], "value": [share]}))["values"]
    step, shown = map(float, text.split()[1].split(","))
    assert (step, shown == 0, shown == 1) == (123456, share == 0, share == 1)
    assert abs(shown - share) < 1e-5


@given(st.lists(st.floats(-1e6, 1e6, allow_subnormal=False, width=32), min_size=1))
def test_packing_loses_at_most_half_a_step(values):
    packed = pack(np.array([*values, np.nan]))
    *levels, missing = np.frombuffer(base64.b64decode(packed["levels"]), "<i2")
    error = np.abs(np.array(levels) * packed["step"] - values).max()
    assert error <= np.abs(values).max() / 65_000
    assert missing == -32768
