"""On three real brokers: the leaders of the input, the output and the journal die in mid-run."""

from tests.broker import server
from tests.connectors.kafka.stack import CLIENT_NAMES, Stack
from tests.support import events, unavailable, wait_for

ROUND = 1000


def replicas_of(cluster, topic):
    return cluster.admin.list_topics(topic, 30).topics[topic].partitions[0]


def test_each_leader_is_killed(tmp_path, start):
    if reason := server.why_unavailable():
        unavailable(reason)
    with server.three_brokers_in(tmp_path, "-XX:TieredStopAtLevel=1") as brokers:
        cluster = server.Cluster(",".join(broker.address for broker in brokers))
        stacks = [Stack(cluster, tmp_path / client, client) for client in CLIENT_NAMES]
        processes = [start("run", stack.config) for stack in stacks]
        rows = events(3 * ROUND)
        first = stacks[0]
        for number, topic in enumerate((first.input, first.output, f"{first.group}.journal")):
            begin = number * ROUND
            feeds = [
                stack.trickle(
                    [[(stack.input, rows[at : at + 50])] for at in range(begin, begin + ROUND, 50)],
                    0.1,
                    enable_idempotence=True,
                )
                for stack in stacks
            ]
            first.wait_for_output(begin + 1)
            leader = brokers[replicas_of(cluster, topic).leader]
            leader.kill()
            for stack, feed in zip(stacks, feeds, strict=True):
                feed.join()
                stack.wait_for_output(begin + ROUND)
            assert replicas_of(cluster, topic).leader != leader.node
            if number < 2:
                leader.launch()
                wait_for(lambda: all_are_in_sync(cluster), pause=0.5)
        for stack, process in zip(stacks, processes, strict=True):
            process.terminate()
            assert process.wait(60) == 0, process.log()
            stack.assert_exactly_once(len(rows))


def all_are_in_sync(cluster):
    topics = cluster.admin.list_topics(timeout=30).topics.values()
    return all(len(own.isrs) == 3 for topic in topics for own in topic.partitions.values())
