"""The peer of back_test.py, in its own environment: back_test_peer.py ROWS CONTEXTS FILE...

It is set up as for the comparison of quality, in months_peers.py. The last line that it prints has
the seconds that each file took.
"""

import logging
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from months_peers import autoencoder


def seconds_for(path, learned, contexts):
    table = pd.read_parquet(path).set_index("time")
    running = table[table["load"] > 5]
    with TemporaryDirectory() as folder:
        began = time.monotonic()
        autoencoder(running[:learned], [running[learned:]], contexts, Path(folder))
        return time.monotonic() - began


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    rows, contexts, *paths = sys.argv[1:]
    print(*[seconds_for(path, int(rows), contexts.split(",")) for path in paths])
