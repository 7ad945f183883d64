"""The state machine that a recurrent network follows, as a program and as a drawing."""
