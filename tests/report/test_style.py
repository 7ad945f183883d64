from grokscope.figures.style import styles


def test_56_names_each_look_different():
    looks = styles(map(str, range(56))).values()
    assert len({(one.colour, one.dash) for one in looks}) == 56
    assert len({(one.colour, one.shape) for one in looks}) == 56
