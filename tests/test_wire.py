import zlib
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brinell.connectors.inputs.wire import MAX_PAYLOAD, Codec, RejectedError
from brinell.core.records import SECOND, Block, Features
from support import RATE, profile, run_flow, waveform

PROFILE = profile()
CODEC = Codec({"m": PROFILE})
WIDTH = len(PROFILE.layout.columns)


def block(dtype=np.int16, count=300):
    samples = np.random.default_rng(0).integers(0, 1000, (2, count)).astype(dtype)
    return Block("m", "s", 1_700_000_000 * SECOND, samples, True, 9, 2**40)


def features(count=3):
    time = np.arange(count) * SECOND
    values = np.random.default_rng(0).random((count, WIDTH), np.float32)
    return Features("m", "s", time, time + 5, values, origin=9, sequence=3)


@pytest.mark.parametrize("message", [*map(block, ("i2", "u2", "f4", "f8")), features()])
def test_a_message_survives_the_wire(message):
    np.testing.assert_equal(asdict(CODEC.decode(CODEC.encode(message))), asdict(message))


def test_the_layout_is_the_documented_one():
    payload = CODEC.encode(Block("m", "s", 5, np.array([[1], [-2]], np.int16), True, 9, 3))
    header = "01 00 00 01 CHECKSUM 09000000 0300000000000000 0500000000000000 01000000 0300"
    checksum = zlib.crc32(b'[1000.0, [["x", 1.0, 0.0], ["y", 1.0, 0.0]]]').to_bytes(4, "little")
    assert payload == bytes.fromhex(header.replace("CHECKSUM", checksum.hex()) + "6d0073 0100 feff")


def test_a_large_block_is_split_without_a_gap():
    whole = block(count=300_000)
    parts = list(CODEC.split(whole))
    assert max(len(CODEC.encode(part)) for part in parts) < MAX_PAYLOAD + 1000
    assert [part.after_gap for part in parts] == [True, False, False]
    np.testing.assert_equal(np.concatenate([p.times(RATE) for p in parts]), whole.times(RATE))
    np.testing.assert_equal(np.concatenate([p.samples for p in parts], axis=1), whole.samples)


@pytest.mark.parametrize(
    ("codec", "reason"),
    [
        (Codec({"other": PROFILE}), "unknown_sensor"),
        (Codec({"m": profile(sensors={"s": waveform(rate=2000)})}), "layout"),
        (Codec({"m": profile(sensors={"s": waveform(channels={"y": {}, "x": {}})})}), "layout"),
    ],
)
def test_another_plant_file_is_noticed(codec, reason):
    with pytest.raises(RejectedError) as caught:
        codec.decode(CODEC.encode(block()))
    assert caught.value.reason == reason


@settings(max_examples=300)
@given(
    st.sampled_from([block(), features()]),
    st.dictionaries(st.integers(0, 90), st.integers(0, 255), max_size=3),
    st.none() | st.integers(0, 100),
)
def test_damage_is_rejected_or_harmless(message, changes, length):
    payload = bytearray(CODEC.encode(message))
    for at, value in changes.items():
        payload[at] = value
    try:
        decoded = CODEC.decode(bytes(payload[:length]))
    except RejectedError:
        return
    assert length is None
    assert len(run_flow([decoded], PROFILE).alarm) in (1, 3)


@pytest.mark.filterwarnings("ignore:invalid value", "ignore:overflow")
def test_wild_values_stop_nothing():
    rng = np.random.default_rng(0)
    time = np.arange(400) * SECOND
    values = rng.integers(0, 2**32, (400, WIDTH), np.uint32).view(np.float32)
    samples = rng.integers(0, 2**64, (2, 256 * 300), np.uint64).view(np.float64)
    for message in (Features("m", "s", time, time, values), Block("m", "s", 0, samples)):
        assert len(run_flow([message], profile(lstm={})).alarm) >= 300
