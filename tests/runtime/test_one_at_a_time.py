import threading

from streamlearn.runtime import one_at_a_time
from streamlearn.runtime.one_at_a_time import OneAtATime


def second_thread(turns):
    has_begun = threading.Event()

    def work():
        with turns.turn():
            has_begun.set()

    threading.Thread(target=work, daemon=True).start()
    return has_begun


def test_a_thread_waits_for_its_turn(monkeypatch):
    monkeypatch.setattr(one_at_a_time, "_PATIENCE_SECONDS", 600)
    turns = OneAtATime()
    with turns.turn():
        has_begun = second_thread(turns)
        assert not has_begun.wait(0.1)
    assert has_begun.wait(60)


def test_a_slow_partition_does_not_hold_the_others_up():
    turns = OneAtATime()
    with turns.turn():
        assert second_thread(turns).wait(60)
