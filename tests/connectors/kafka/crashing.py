"""Runs the command, but makes it fail at a chosen point: `crashing.py POINT CALL ARGUMENTS...`."""

import itertools
import os
import pkgutil
import signal
import sys
import time

import kafka.errors

from streamlearn.cli import main

READER = "streamlearn.connectors.kafka.topic_reader:TopicReader"
PRODUCER = "kafka:KafkaProducer"


def kill(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def deliver_and_kill(producer, *_):
    producer.flush()
    kill()


def lose_the_reply(*_):
    raise kafka.errors.KafkaTimeoutError("the reply was lost")


# The owner and name of a function, whether the fault comes after the call, and the fault.
POINTS = {
    "after-poll": (READER, "_chunk", True, kill),
    "mid-send": (
        "streamlearn.connectors.kafka.whole_batches",
        "send_whole_batches",
        True,
        deliver_and_kill,
    ),
    "after-offsets": (PRODUCER, "send_offsets_to_transaction", True, kill),
    "during-commit": (PRODUCER, "commit_transaction", False, lambda *_: signal.setitimer(0, 0.001)),
    "after-commit": (PRODUCER, "commit_transaction", True, kill),
    "mid-snapshot": ("numpy.lib.format", "write_array", True, kill),
    "after-rename": ("streamlearn.state.checkpoints:Checkpoints", "thin", False, kill),
    "during-replay": (
        "streamlearn.connectors.kafka.buffer:MessageBuffer",
        "count_before",
        True,
        kill,
    ),
    "before-first-snapshot": ("streamlearn.state.checkpoints:Checkpoints", "save", False, kill),
    "lost-reply": (PRODUCER, "commit_transaction", True, lose_the_reply),
    "timeout": (PRODUCER, "commit_transaction", False, lambda *_: time.sleep(17.5)),
    "stall": (
        PRODUCER,
        "commit_transaction",
        False,
        lambda *_: (print("stalled", flush=True), time.sleep(3)),
    ),
}

if __name__ == "__main__":
    path, name, is_after, fault = POINTS[sys.argv.pop(1)]
    target, calls, owner = int(sys.argv.pop(1)), itertools.count(1), pkgutil.resolve_name(path)
    original = getattr(owner, name)

    def faulty(*arguments, **options):
        is_due = next(calls) == target
        if is_due and not is_after:
            fault(*arguments)
        result = original(*arguments, **options)
        if is_due and is_after:
            fault(*arguments)
        return result

    setattr(owner, name, faulty)
    main()
