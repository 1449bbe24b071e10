"""A replay from start to end: open the recordings, run the flow, and write the report."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from brinell.connectors.outputs import results
from brinell.connectors.outputs.claims import claim
from brinell.connectors.recordings.inputs import group
from brinell.connectors.recordings.machines import Flags, open_machines
from brinell.connectors.recordings.maintenance import read_log
from brinell.connectors.recordings.playback import MachineRecording, Playback
from brinell.console.offline.history import Histories
from brinell.console.offline.report import Replayed, write_report
from brinell.core.errors import InputError
from brinell.core.outcomes import Outcome
from brinell.runtime.offline import summary
from brinell.runtime.offline.back_test import back_test
from brinell.runtime.offline.result import Replay
from brinell.runtime.offline.workers import replay_each

OnError = Callable[[InputError], None]
Playing = Callable[[list[MachineRecording], OnError], AbstractContextManager[Playback]]


def run(
    files: list[Path],
    flags: Flags,
    out: Path,
    log_file: Path | None,
    *,
    join: bool,
    force: bool,
    playing: Playing,
    on_error: OnError,
) -> Replay | None:
    """`on_error` hears of each file that cannot be read. With none that can, there is no result."""
    outputs = [out / name for name in (results.WINDOWS, results.EVENTS, results.REPORT)]
    claim(outputs, [*files, *flags.files, *filter(None, [log_file])], force)
    log = read_log(log_file, flags.hints) if log_file else None
    problems: list[str] = []

    def complain(error: InputError) -> None:
        problems.append(str(error))
        on_error(error)

    if not (machines := _open(files, flags, join, complain)):
        return None
    entries = log.for_machines(list(machines)) if log else {}
    for name, logged in entries.items():
        repairs = sorted({each.end for each in logged if each.repair})
        machines[name] = replace(machines[name], repairs=tuple(repairs))
    periods = {
        name: [(e.time, e.end) for e in own if e.end > e.time] for name, own in entries.items()
    }

    profiles = {name: recorded.profile for name, recorded in machines.items()}
    dated = {name for name, recorded in machines.items() if recorded.lead.dated}
    histories = Histories(profiles)
    with (
        results.Results(out, profiles, dated) as written,
        playing(list(machines.values()), complain) as source,
    ):

        def write(outcomes: list[Outcome]) -> None:
            written.write(outcomes)
            histories.write(outcomes)

        replay_each(source, periods, out, write)

    notes = {name: summary.notes(recorded, histories[name]) for name, recorded in machines.items()}
    tested = back_test(out, log) if log else None
    replayed = [
        Replayed(
            histories[name],
            notes[name],
            recorded.lead.dated,
            any(track.cut_short for track in recorded.recordings.values()),
        )
        for name, recorded in machines.items()
    ]
    write_report(out, replayed, problems, tested)
    lines = [
        "\n  ".join([f"{name}: {summary.outcome(histories[name])}", *notes[name]]) for name in notes
    ]
    return Replay(out, "\n".join(lines), tested)


def _open(
    files: list[Path], flags: Flags, join: bool, on_error: OnError
) -> dict[str, MachineRecording]:
    machines: dict[str, MachineRecording] = {}
    for given in group(files, flags.hints, join):
        try:
            opened = open_machines(given, replace(flags, infer=True), on_error=on_error)
        except InputError as error:
            on_error(error)
            continue
        for recorded in opened:
            if (first := machines.setdefault(recorded.profile.name, recorded)) is not recorded:
                raise InputError(
                    f"{first.lead.path} and {given.path} would both be machine "
                    f"{recorded.profile.name!r}: rename one, or give --join if they are one history"
                )
    return machines
