"""The documented rules of the clock, the join, the delay and the windows, written for clarity."""

import itertools
import math
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass

DAY = 86400
BURST = 1000


def third_longest(steps):
    """Of the present round of 1,000 steps, or of the last one if that is more."""
    start = len(steps) - len(steps) % 1000
    rounds = steps[start:], steps[max(0, start - 1000) : start]
    return max(sorted([0, 0, 0, *own])[-3] for own in rounds)


class Clock:
    def __init__(self):
        self.now, self.steps, self.doubted, self.agreed, self.behind = None, [], [], 0, 0
        self.usual, self.slowed_to = 0, 0

    def tick(self, time, span):
        self.take(time, span)
        if not self.doubted:
            return
        highs = self.doubted[:1]
        for doubted in self.doubted:
            highs += [doubted] * (doubted > highs[-1])
        steps = [b - a for a, b in itertools.pairwise(highs)]
        gap = min(self.doubted) - self.now
        if len(self.doubted) > BURST:
            self.agreed += len(self.doubted)
        elif len(steps) >= 20 and gap <= min(10 * third_longest(steps), max(span, 32 * DAY)):
            self.slowed_to = max(self.slowed_to, third_longest(steps))
        else:
            return
        first = self.doubted.index(min(self.doubted))
        self.now, later = max(self.now, self.doubted[first]), self.doubted[first + 1 :]
        self.doubted = []
        for time in later:
            self.take(time, span)

    def take(self, time, span):
        if self.now is None:
            self.now = time
            return
        far = max(span, 32 * DAY)
        ordinary = max(10 * self.usual, 10 * self.slowed_to, min(span, 60))
        is_confirmed = self.agreed > BURST
        self.behind = self.behind + 1 if self.now - time > far else 0
        if time - self.now > (ordinary if len(self.steps) >= 20 else far):
            self.doubted.append(time)
        elif self.behind > (BURST if is_confirmed else 0):
            self.now, self.agreed, self.behind, self.doubted = time, self.behind, 0, []
        elif not self.behind:
            self.agreed += 1
            if time > self.now:
                self.steps.append(time - self.now)
                self.usual = third_longest(self.steps)
                self.slowed_to *= len(self.steps) % 1000 != 0
                self.now = time
                self.doubted = [] if is_confirmed else self.doubted


class Feed:
    def __init__(self):
        self.latest, self.caught_up, self.complete = None, None, -math.inf

    def see(self, is_own, time, now, wait):
        if now is None:
            return
        if self.latest is None or now < self.latest:
            self.latest, self.caught_up, self.complete = now, now, min(self.complete, now)
        time = now if time is None else min(time, now)
        if is_own and time > self.latest:
            self.complete = self.latest if time >= self.caught_up else self.complete
            self.caught_up = max(self.caught_up, time + min((time - self.latest) / 2, wait))
            self.latest = time


@dataclass(eq=False)
class Waiting:
    record: dict
    time: float | None
    count: int
    label: str | None
    lateness: float = 0


class Model:
    """Give it each record in turn, with the wait that is in force."""

    def __init__(self, is_delay=False, at_expiry=True, otherwise=None, room=math.inf):
        self.is_delay, self.at_expiry, self.otherwise = is_delay, at_expiry, otherwise
        self.room = room
        self.clock, self.in_time = Clock(), None
        self.seen, self.last_labels, self.event_ids = set(), {}, set()
        self.events, self.early, self.count = [], [], 0
        self.counts = Counter()
        self.outcomes, self.learned_before = [], []
        self.known_labels = []
        """Each with its event, and when it became known."""

    def is_repeat(self, record, is_label):
        content = tuple(sorted((k, v) for k, v in record.items() if v is not None))
        if is_label:
            last, self.last_labels[record["id"]] = self.last_labels.get(record["id"]), content
            return last == content
        is_known = content in self.seen
        self.seen.add(content)
        return is_known

    def take(self, record, wait):
        """Returns whether it is an event that is predicted."""
        is_label = "y" in record and not self.is_delay
        if self.is_repeat(record, is_label):
            self.counts["repeated"] += 1
            return False
        in_time = isinstance(wait, str)
        length = int(wait[:-1]) if in_time else wait or 1_000_000
        if in_time != self.in_time:
            self.in_time, self.label_feed, self.event_feed = in_time, Feed(), Feed()
        self.count += not is_label
        time = record["t"]
        if time is not None:
            self.clock.tick(time, length if in_time else DAY)
        now = self.clock.now
        for waiting in (*self.events, *self.early) if self.clock.agreed == 0 else ():
            waiting.time = now if waiting.time is None else waiting.time
        if in_time:
            self.label_feed.see(is_label, time, now, length)
            self.event_feed.see(not is_label, time, now, length)
        else:
            self.label_feed.see(is_label, self.count, self.count, length)
        self.end_waits(length, has_wait=wait is not None)
        stamp = now if time is None else max(time, now)
        arrival = Waiting(record, stamp, self.count, record.get("y"))
        arrival.lateness = 0 if time is None else stamp - time
        (self.take_label if is_label else self.take_event)(arrival)
        return not is_label

    def end_waits(self, length, has_wait):
        def deadline(waiting):
            began = waiting.time if self.in_time else waiting.count
            return math.inf if began is None else began + length

        now = self.clock.now
        events_reach = self.event_feed.complete if self.in_time else self.count
        labels_reach = self.label_feed.complete if has_wait else events_reach
        for label in [own for own in self.early if deadline(own) < events_reach]:
            self.early.remove(label)
            self.counts["unmatched_labels"] += 1
        if self.is_delay:
            moment = self.count if not self.in_time else -math.inf if now is None else now
            due = [own for own in self.events if deadline(own) <= moment]
        else:
            due = [own for own in self.events if deadline(own) < labels_reach]
        for event in due:
            self.events.remove(event)
            self.counts["expired"] += event.label is None
            if label := event.label or self.otherwise:
                self.learn(event, label, deadline(event) if self.is_delay and self.in_time else now)

    def learn(self, event, label, time):
        self.outcomes.append((event.record["id"], label))
        if time is not None:
            known_at = max(time, event.time) - event.lateness
            self.known_labels.append((event.record, label, known_at))

    def with_id(self, held, arrival):
        return [own for own in held if own.record["id"] == arrival.record["id"]]

    def take_label(self, arrival):
        events, earlier = self.with_id(self.events, arrival), self.with_id(self.early, arrival)
        time = arrival.record["t"]
        by_then = [own for own in events if time is None or own.time is None or own.time <= time]
        holder = (by_then or events[:1] or earlier or [None])[-1]
        if events and not self.at_expiry:
            self.events.remove(holder)
            self.counts["matched"] += 1
            self.learn(holder, arrival.label, self.clock.now)
        elif holder:
            self.counts["repeated_labels" if holder.label else "matched"] += 1
            holder.label = arrival.label if self.at_expiry else holder.label
        else:
            self.hold(self.early, arrival, "unmatched_labels")

    def take_event(self, arrival):
        self.learned_before.append(len(self.outcomes))
        if self.is_delay:
            self.events += [arrival] * (arrival.label is not None)
            return
        key, time = arrival.record["id"], arrival.record["t"]
        self.counts["repeated_ids"] += bool(self.with_id(self.events, arrival))
        for label in self.with_id(self.early, arrival):
            is_since = time is not None and label.time is not None and label.time >= time
            if is_since or key not in self.event_ids:
                self.early.remove(label)
                self.counts["matched"] += 1
                arrival.label = label.label
        self.event_ids.add(key)
        if arrival.label and not self.at_expiry:
            arrival.time, arrival.lateness = time, 0
            self.learn(arrival, arrival.label, time)
        else:
            self.hold(self.events, arrival, "dropped")

    def hold(self, held, arrival, outcome):
        held.append(arrival)
        if len(held) > self.room:
            del held[0]
            self.counts[outcome] += 1

    def join_counts(self):
        names = [
            "matched",
            "expired",
            "dropped",
            "unmatched_labels",
            "repeated_ids",
            "repeated_labels",
        ]
        held = {"pending": len(self.events), "early_labels": len(self.early)}
        return held | {name: self.counts[name] for name in names}


class Windows:
    """Of each card's amounts and of each shop's labels, over a span of time and a count."""

    def __init__(self, model, seconds, count):
        self.model, self.seconds, self.count = model, seconds, count
        self.amounts, self.labels, self.labels_taken = defaultdict(list), defaultdict(list), 0

    def values_for(self, event):
        for record, label, time in self.model.known_labels[self.labels_taken :]:
            self.labels[record["shop"]].append((time, label == "fraud"))
        self.labels_taken = len(self.model.known_labels)
        time, values = event["t"], {}
        amounts = sorted((own for own in self.amounts[event["card"]] if own[0] <= time), key=first)
        labels = sorted((own for own in self.labels[event["shop"]] if own[0] < time), key=first)
        for span in (f"{self.seconds}s", self.count):
            held = [amount for _, amount in self.within(amounts, span, time)]
            values[f"card_amount_count_{span}"] = len(held)
            values[f"card_amount_max_{span}"] = max(held, default=None)
            values[f"card_amount_last_{span}"] = held[-1] if held else None
            values[f"card_amount_distinct_{span}"] = len(set(held))
            values[f"card_amount_is_new_{span}"] = event["amount"] not in held
            held = [is_fraud for _, is_fraud in self.within(labels, span, time)]
            values[f"shop_label_count_{span}"] = len(held)
            values[f"shop_label_rate_{span}"] = statistics.fmean(held) if held else None
        self.amounts[event["card"]].append((time, event["amount"]))
        return values

    def within(self, earlier, span, time):
        if span == self.count:
            return earlier[-span:]
        return [own for own in earlier if own[0] > time - self.seconds]


def first(pair):
    return pair[0]
