"""The `brinell` command, with the threads that write named for Linux, which counts by thread."""

import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path

from brinell.cli.main import main


def part_of(thread):
    stack = traceback.walk_stack(sys._current_frames()[thread.ident])
    if any(frame.f_code.co_filename.endswith("flows/gateway.py") for frame, _ in stack):
        return "spool"
    return "store" if thread.name.startswith("store") else "other"


def keep_naming():
    while True:
        for thread in set(threading.enumerate()) - {threading.main_thread()}:
            with suppress(OSError, KeyError):  # It has just ended.
                Path(f"/proc/self/task/{thread.native_id}/comm").write_text(part_of(thread))
        time.sleep(1)


if __name__ == "__main__":
    threading.Thread(target=keep_naming, daemon=True).start()
    main()
