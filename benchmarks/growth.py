"""Each page and command of a live line, with ten times the machines and ten times the history.

`make bench-growth`, or give sizes such as 100x1000, which is machines by windows of each.
"""

import subprocess
import sys
from itertools import count

import rig
from operations import timed
from processes import BRINELL, client
from rig import Line, Ours, catch_up, waveform

SIZES = "100x1000", "1000x1000", "100x10000"
MACHINE = "m00000"
PAGES = {
    "The line's page": "/",
    "The plant's page": "/plant",
    "Results": "/results",
    "A machine's page": f"/machine?name={MACHINE}",
    "Its trend": f"/api/timeline?machine={MACHINE}",
    "Its sisters": f"/api/sisters?machine={MACHINE}",
}


def pages(line):
    def get(path):
        client.get(f"http://127.0.0.1:{line.port}{path}").raise_for_status()

    return {title: max(timed(get, path) for _ in range(2)) for title, path in PAGES.items()}


def commands(line):
    """Each until the machine has taken it."""

    def tell(body):
        body |= {"machine": MACHINE, "who": "bench"}
        reply = client.post(f"http://127.0.0.1:{line.port}/api/commands", json=body)
        assert reply.status_code == 200, reply.text

    label = {"action": "label", "kind": "fault", "name": "A fault", "condition": 0}
    return {
        "A name, with its retraining": timed(tell, label),
        "Maintenance": timed(tell, {"action": "reset"}),
        "Its undo": timed(tell, {"action": "undo", "command": 2}),
    }


def measure(machines, windows):
    with rig.rig() as own:
        reader, outputs = Ours(line := Line(own, machines, waveform(), features=True)), count()

        def run(name, *arguments):
            command = [BRINELL, name, line.plant, *arguments]
            return timed(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))

        def out(suffix=""):
            return "--out", own.folder / f"out{next(outputs)}{suffix}"

        line.send(machines * windows)
        catch_up(reader)
        found = pages(line) | commands(line)
        found["`export`"] = run("export", *out(".parquet"))
        found["`backup`"] = run("backup", *out())
        reader.process.stop()
        found["`check`, on the state"] = run("check")
        found["`repair`, with no damage"] = run("repair")
        line.plant.write_text(line.plant.read_text().replace(MACHINE, "renamed"))
        return found | {"`rename`": run("rename", MACHINE, "renamed")}


if __name__ == "__main__":
    sizes = [tuple(map(int, size.split("x"))) for size in sys.argv[1:] or SIZES]
    columns = [measure(*size) for size in sizes]
    headings = (f"{machines:,} machines of {windows:,} windows" for machines, windows in sizes)
    print(f"| Seconds | {' | '.join(headings)} |\n|{'---|' * (len(sizes) + 1)}")
    for title in columns[0]:
        print(f"| {title} | {' | '.join(f'{each[title]:.2f}' for each in columns)} |")
