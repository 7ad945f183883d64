"""Every kind of task, by its settings' `task`."""

from grokscope.experiment.composition import GroupSubject
from grokscope.experiment.sorting import SortingSubject
from grokscope.experiment.subject import Subject

SUBJECTS: dict[str, type[Subject]] = {"group": GroupSubject, "sort": SortingSubject}
