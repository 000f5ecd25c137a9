"""Tasks: functions that declare the data that they read and write."""

from .data import Access, Data
from .frameworks import Frame
from .tasks import Scope, Tasks, TaskStats

__all__ = ["Access", "Data", "Frame", "Scope", "TaskStats", "Tasks"]
