"""Run folders. No other code knows their format, which docs/reference/run-folders.md describes."""

from grokscope.runs.folder import RunFolder
from grokscope.runs.records import Checkpoint, Environment, Manifest, Metrics, Weights

__all__ = ["Checkpoint", "Environment", "Manifest", "Metrics", "RunFolder", "Weights"]
