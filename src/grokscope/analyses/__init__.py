"""Each analysis says what it needs, and runs wherever that is there. `base.py` has the protocol."""
