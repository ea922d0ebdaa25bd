"""Decisions that are late or wrong on purpose, to measure what a classifier's faults cost."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Annotated

from pydantic import BeforeValidator, Field

from flowtruth.common.settings import Duration, Percent, Settings, field_name

ClassName = Annotated[str, BeforeValidator(field_name)]


class Mistakes(Settings):
    """What the arm `mistaken` does to the true classes."""

    late: Duration = Field(0, le=86_400)
    wrong: Mapping[ClassName, ClassName] = {}  # a true class, to the one that it is taken for
    share: Percent = 100  # of the flows of each class in `wrong`

    @property
    def made(self) -> bool:
        return bool(self.late or any(truth != given for truth, given in self.wrong.items()))


class Confuser:
    """Picks the wrong flows at even intervals, so that the share holds even for a few flows."""

    def __init__(self, mistakes: Mistakes) -> None:
        self._mistakes, self._seen = mistakes, Counter[str]()

    def class_of_next(self, truth: str) -> str:
        def wrong_among(flows: int) -> int:
            return math.floor(flows * self._mistakes.share / 100 + 0.5)

        self._seen[truth] += 1
        chosen = wrong_among(self._seen[truth]) > wrong_among(self._seen[truth] - 1)
        return self._mistakes.wrong.get(truth, truth) if chosen else truth
