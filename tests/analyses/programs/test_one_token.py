"""A network that reads one token is not said to add anything up."""

from analyses.programs.test_bits import confirmed, reader


def test_a_lookup_is_not_taken_for_a_remainder():
    program = confirmed(reader([3, 3, 1, 1, 3, 3, 1].__getitem__, [5], values=7))
    assert program.summary == (
        "The network reads only the token at position 5 (counted from 0), and uses its value."
    )


def test_a_remainder_that_repeats_is_found():
    program = confirmed(reader(lambda digit: digit % 3, [5], values=7))
    assert "works out its value modulo 3" in program.summary
