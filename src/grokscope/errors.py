"""The errors that grokscope raises on purpose."""


class GrokscopeError(Exception):
    """Something that the user can put right. The message names the cause and the remedy."""


class BusyError(GrokscopeError):
    """Another process is writing the folder."""


class DivergenceError(GrokscopeError):
    """Training left the finite numbers. The run folder keeps the last good checkpoint."""
