"""One sample call for every op in the table. They are also the only ops that a replay may run."""

from __future__ import annotations

from bot.replay.samples import algebra, elementwise, layers, layout
from bot.replay.samples.model import Sample

SAMPLES: dict[str, Sample] = {
    sample.name: sample for family in (elementwise, layout, algebra, layers) for sample in family.family()
}

__all__ = ["SAMPLES", "Sample"]
