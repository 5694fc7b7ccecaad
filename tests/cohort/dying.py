"""A placement whose card dies at the first scan, in each worker that receives it."""

import os

from lungfeat import card
from lungfeat.cohort.placement import Placement


class DyingCard(Placement):
    def __init__(self):
        super().__init__(gpu_stages=("radiomics",), lanes=1, forced=True)

    def __reduce__(self):
        return arrive, ()


def arrive():
    def held(self):
        raise RuntimeError(f"illegal access in process {os.getpid()}")

    card.Card.held, card.recover = held, lambda device: False
    return DyingCard()
