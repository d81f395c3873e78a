"""The reference job in Quix Streams, exactly once: `quix_fraud.py BROKERS INPUT OUTPUT COUNT`.

Its windows and models stay in memory, and it reads the chargebacks from the job's folder.
"""

import sys

from quixstreams import Application
from river_fraud import Scorer  # type: ignore[import-not-found]

if __name__ == "__main__":
    brokers, source, target, count = sys.argv[1:]
    app = Application(
        brokers,
        consumer_group=target,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        loglevel="WARNING",
    )
    app.dataframe(app.topic(source)).apply(Scorer().score).to_topic(app.topic(target))
    app.run(count=int(count), collect=False)
