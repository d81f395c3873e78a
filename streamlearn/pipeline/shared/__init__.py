"""`scale: shared`: the same stages, cut into a pipeline for each partition and one trainer.

- A `SharedPartition` runs read, then each repartition's share of derive, and then its `Scorer`:
  schedule to output, learning nothing. `SentRecords` pass between those, and
  `config/repartitions.py` says where each transform runs.
- The `Trainer` runs encode, learn and score on examples, which are packed as waiting events are. It
  alone numbers columns and classes, from samples that scorers send.
- Messages between partitions are input like any other, so the journal replays them. What goes by
  the clock is in `pace.py`.
- On a backlog each record has a *turn*, its place in event time. Each stage tells the next its
  *watermark*, the time before which it has passed everything on, and takes a record once every
  sender's watermark has reached its turn. A live record has no turn, and goes at once.
"""

from streamlearn.pipeline.shared.trainer import Trainer
from streamlearn.pipeline.shared.worker import SharedPartition

__all__ = ["SharedPartition", "Trainer"]
