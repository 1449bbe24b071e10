"""Kafka as it is run: other producers' batches, transactions, and topics that change."""

import threading
import time
from contextlib import closing, contextmanager

import pytest
from kafka import KafkaAdminClient, KafkaProducer, TopicPartition, errors
from kafka.protocol.metadata import MetadataResponse
from kafka.record import default_records

from brinell.connectors.inputs.rejects import Rejects
from brinell.connectors.kafka import batches, forwarder, topic_admin, topic_log
from brinell.connectors.kafka.broker import Broker
from brinell.connectors.spool.queue import Spool
from brinell.core.errors import InputError
from brinell.core.settings.services import Kafka
from brinell.runtime.service import in_thread
from processes import wait_for

TOPIC = "brinell.a.signals"


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    monkeypatch.setattr(topic_admin, "FOLLOW_SECONDS", 0.2)
    monkeypatch.setattr(topic_log, "_CHECK_SECONDS", 0.2)
    monkeypatch.setattr(forwarder, "_SLOW_SECONDS", 0.5)


class Cluster:
    def __init__(self, address, folder):
        self.address, self.folder = address, folder
        self.rejects = Rejects(folder / "rejected.jsonl")

    def admin(self, action, *arguments):
        with closing(KafkaAdminClient(bootstrap_servers=self.address)) as admin:
            return getattr(admin, action)(*arguments)

    def create(self, partitions=1, **configs):
        settings = {"num_partitions": partitions, "replication_factor": 1, "configs": configs}
        self.admin("create_topics", {TOPIC: settings})

    def send(self, numbers, partition=0, size=0, **settings):
        with closing(KafkaProducer(bootstrap_servers=self.address, **settings)) as producer:
            for number in numbers:
                producer.send(TOPIC, f"{number:<{size}}".encode(), b"m", partition=partition)

    def broker(self):
        return Broker(Kafka(bootstrap=self.address), threading.Event())

    @contextmanager
    def reading(self, state=None):
        with closing(topic_log.TopicLog(self.broker(), TOPIC, self.rejects)) as log:
            log.resume(state)
            yield log

    @contextmanager
    def forwarding(self):
        broker = self.broker()
        with (
            closing(Spool(self.folder / "signals.db", 10)) as spool,
            in_thread(forwarder.Forwarder(spool, broker, TOPIC, self.rejects).run, broker.stop),
        ):
            yield spool


def read(log, count):
    found, deadline = [], time.monotonic() + 60
    while len(found) < count and time.monotonic() < deadline:
        found += map(int, log.fetch(2**16, 0.02))
    return found


@pytest.fixture
def cluster(own_broker, tmp_path):
    return Cluster(own_broker.up().address, tmp_path)


def test_every_codec_is_read_and_a_batch_that_none_can_read_is_skipped(
    own_broker, start, tmp_path, monkeypatch
):
    cluster = Cluster(own_broker.up().front(), tmp_path)
    cluster.create()
    for number, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        cluster.send([number], size=999, compression_type=codec)
        with monkeypatch.context() as patch:
            patch.setattr(default_records, f"{codec}_encode", lambda _: b"not compressed at all")
            cluster.send([9, 9, 9], size=999, compression_type=codec, linger_ms=500)
    cluster.send([4])
    with cluster.reading() as log:
        assert read(log, 5) == [0, 1, 2, 3, 4]
    assert (cluster.rejects.counts["malformed"], log.expired) == (4, 0)


@pytest.mark.parametrize("codec", ["gzip", "lz4", "zstd"])
def test_a_batch_that_unpacks_past_the_limit_is_skipped(
    own_broker, start, tmp_path, monkeypatch, codec
):
    monkeypatch.setattr(batches, "MAX_UNPACKED", 100_000)
    cluster = Cluster(own_broker.up().front(), tmp_path)
    cluster.create()
    for number, size in enumerate([60_000, 60_000, 60_000, 200_000, 999]):
        cluster.send([number], size=size, compression_type=codec)
    with cluster.reading() as log:
        assert read(log, 4) == [0, 1, 2, 4]
    assert cluster.rejects.counts["malformed"] == 1


def test_partitions_that_were_added_during_a_backlog_are_read_in_order(
    own_broker, start, tmp_path, monkeypatch
):
    monkeypatch.setattr(topic_log, "_FETCH_BYTES", 2**14)
    cluster = Cluster(own_broker.up().front(), tmp_path)
    cluster.create(2)
    cluster.send(range(300), partition=1, size=999)
    cluster.admin("create_partitions", {TOPIC: 3})
    cluster.send(range(300, 600), partition=0, size=999)
    cluster.send(range(600, 610), partition=2)
    with cluster.reading() as log:
        found = read(log, 100)
        state = log.snapshot()
    with cluster.reading(state) as log:
        assert found + read(log, 610 - len(found)) == list(range(610))
        cluster.admin("create_partitions", {TOPIC: 4})
        cluster.send([610], partition=3)
        assert read(log, 1) == [610]


def test_a_partition_with_no_leader_stops_no_other(cluster, monkeypatch, caplog):
    cluster.create(2)
    cluster.send([0]), cluster.send([1], partition=1)
    decode, leaderless = MetadataResponse.decode.__func__, {1}

    def without_a_leader(kind, *arguments, **options):
        reply = decode(kind, *arguments, **options)
        for partition in (each for topic in reply.topics for each in topic.partitions):
            if partition.partition_index in leaderless:
                partition.leader_id, partition.error_code = -1, 5
        return reply

    monkeypatch.setattr(MetadataResponse, "decode", classmethod(without_a_leader))
    with cluster.reading() as log:
        assert read(log, 1) == [0]
        leaderless.clear()
        assert read(log, 1) == [1]
    assert caplog.text.count("[1] has no leader") == 1


@pytest.mark.parametrize("count", [2, 5, 8])
def test_a_topic_that_was_made_anew_is_read_from_its_start(cluster, caplog, count):
    cluster.create(), cluster.send(range(5))
    with cluster.reading() as log:
        read(log, 5)
        state = log.snapshot()
    cluster.admin("delete_topics", [TOPIC])
    cluster.create(), cluster.send(range(count))
    with cluster.reading(state) as log:
        assert read(log, count) == list(range(count))
    assert caplog.text.count("was made anew") == 1


def test_a_running_gateway_and_monitor_outlive_their_topic(cluster):
    with cluster.forwarding() as spool, cluster.reading() as log:
        spool.append(("m", b"%d" % n) for n in range(5))
        assert read(log, 5) == list(range(5))
        cluster.admin("delete_topics", [TOPIC])
        spool.append([("m", b"5")])
        assert read(log, 1) == [5]


def test_aborted_records_and_commit_markers_are_neither_read_nor_lost(cluster):
    cluster.create()
    with closing(
        KafkaProducer(bootstrap_servers=cluster.address, transactional_id="t")
    ) as producer:
        producer.init_transactions()
        for number in range(5):
            producer.begin_transaction()
            producer.send(TOPIC, b"%d" % number).get(10)
            (producer.abort_transaction if number % 2 else producer.commit_transaction)()
    with cluster.reading() as log:
        assert read(log, 3) == [0, 2, 4]
        wait_for(lambda: not (log.fetch(1, 0.02) or log.lag), "no lag")
    assert log.expired == 0
    committed = cluster.admin("list_group_offsets", "brinell.a.monitor")["brinell.a.monitor"]
    assert committed[TopicPartition(TOPIC, 0)].offset == 10


def test_a_denied_write_is_told_once(own_broker, start, tmp_path, caplog):
    caplog.set_level("INFO", "brinell")
    cluster = Cluster(own_broker.up().front(denies_writes=True), tmp_path)
    with cluster.forwarding() as spool:
        wait_for(lambda: TOPIC in cluster.admin("list_topics"), "the topic")
        spool.append([("m", b"0")])
        wait_for(lambda: own_broker.fronting.output.count("Denied") > 2, "several tries")
        assert spool.count() == 1
    assert caplog.text.count("lacks a right") == 1
    assert "answers again" not in caplog.text


def test_a_compacted_topic_is_refused(cluster):
    cluster.create(**{"cleanup.policy": "compact,delete"})
    with pytest.raises(InputError, match="is compacted"), cluster.reading() as log:
        read(log, 1)


@pytest.mark.parametrize(
    ("brokers", "replicas", "in_sync"), [(5, 3, "2"), (2, 2, "1"), (1, 1, "1")]
)
def test_a_new_topic_has_up_to_three_replicas(cluster, monkeypatch, brokers, replicas, in_sync):
    create, accepted = KafkaAdminClient.create_topics, []

    def as_a_larger_cluster(admin, topics, **options):
        if topics[TOPIC]["replication_factor"] > brokers:
            raise errors.InvalidReplicationFactorError
        accepted.append(topics[TOPIC])
        return create(admin, {TOPIC: topics[TOPIC] | {"replication_factor": 1}}, **options)

    monkeypatch.setattr(KafkaAdminClient, "create_topics", as_a_larger_cluster)
    with topic_admin.open_admin(broker := cluster.broker()) as admin:
        assert topic_admin.ensure_topic(admin, broker, TOPIC).created
    (settings,) = accepted
    assert (settings["replication_factor"], settings["configs"]["min.insync.replicas"]) == (
        replicas,
        in_sync,
    )
