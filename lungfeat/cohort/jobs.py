"""What a batch's workers are given, whatever the command."""

import logging
import traceback
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from lungfeat.cohort.case import Case
from lungfeat.cohort.placement import Placement
from lungfeat.cohort.recipe import Recipe
from lungfeat.cohort.stages import Stages
from lungfeat.errors import LungfeatError

logger = logging.getLogger(__name__)


class Task(Protocol):
    """The work on one scan."""

    @property
    def case(self) -> Case: ...

    def failure(self, message: str) -> Any:
        """The outcome that stands for the task when it fails."""


@dataclass(frozen=True)
class BatchJob:
    """What all tasks of one command share."""

    worker: type["Worker"]
    folder: Path  # which holds the recipe's segmenter
    recipe: Recipe  # with the blocks that were asked for
    device: str  # as the user named it
    stages: tuple[str, ...]  # those that a GPU could take
    placement: Placement = field(default_factory=Placement)


class Worker(ABC):
    """Several threads may call it: the stages see to it that they take turns where they must."""

    def __init__(self, job: BatchJob) -> None:
        self.job, self.stages = job, Stages(job.recipe, job.folder, job.placement)

    def __call__(self, task: Task) -> Any:
        try:
            return self.process(task)
        except Exception as error:  # whatever goes wrong with a scan costs that scan alone
            return task.failure(explain(error))

    @abstractmethod
    def process(self, task: Any) -> Any:
        """The task's outcome."""


def explain(error: Exception) -> str:
    """Other libraries' messages may quote paths, and so patients' names. They stay out of the run folder."""
    logger.debug("A case failed", exc_info=error)
    if isinstance(error, LungfeatError):
        return error.message
    if isinstance(error, MemoryError) or "OutOfMemory" in type(error).__name__:
        return "There was too little memory for this case. Run the command again with -j 1, or with --device cpu."
    if isinstance(error, OSError) and error.strerror:
        return (
            f"A file of this case could not be used: {error.strerror}. Mend that and run the command again."
        )
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"Unexpected {type(error).__name__} in {Path(place.filename).name}, line {place.lineno}. Please report this."
