"""A third task, which docs/architecture.md shows as its example: write a list backwards."""

from grokscope.tasks.registry import register

register("reverse", "reversing.task:ReversingTask")
