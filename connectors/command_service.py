"""Where commands are taken: checked, logged with who and when, and put among the machine's samples.

A command is logged before it is sent, and sent until that is noted. The flow drops a second copy.
"""

import json
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from brinell.connectors.inputs.wire import MAX_PARTS, MAX_PAYLOAD, encode_command
from brinell.connectors.live_status import LiveStatus
from brinell.connectors.spool.queue import Spool
from brinell.connectors.store.commands import label_history
from brinell.connectors.store.commands.builder import CommandBuilder, Prepared
from brinell.connectors.store.reader import StoreReader, reading_store
from brinell.connectors.store.writer import StoreWriter
from brinell.core import requests
from brinell.core.actions import EndShelf, Retrain, Undo
from brinell.core.commands import Command
from brinell.core.errors import InputError
from brinell.core.outcomes import Event, EventKind
from brinell.core.records import Packet

MAX_BYTES = MAX_PARTS * MAX_PAYLOAD
_PATIENCE_SECONDS = 5
_OWN = "Brinell"
"""Who gives the commands that no person does."""


class CommandService:
    def __init__(
        self,
        live_status: LiveStatus,
        store: StoreWriter,
        spool: Spool,
        clock: Callable[[], int] = time.time_ns,
        caught_up: threading.Event | None = None,
    ) -> None:
        """`caught_up` is set once `recover` has seen all that the topic held at the start."""
        self._live_status, self._store, self._spool = live_status, store, spool
        self._clock, self._caught_up = clock, caught_up
        self._lock = threading.Lock()
        self._parts: dict[int, dict[int, bytes]] = {}
        self._send()

    def take(self, request: requests.Request) -> int:
        """The number that the command is logged under."""
        self._await_whole_log()
        with self._lock:
            self._store.flush(request.machine)
            with reading_store(self._store.database.path) as store:
                if request.key and (first := store.command_with_key(request.machine, request.key)):
                    if request.action != first.action.NAME:
                        raise InputError(f"command {first.number} already has this key")
                    return first.number
                builder = self._builder(store, request.machine)
                prepared = builder.prepare(request)
                # With no key, a person who got no answer can only say the same again.
                copy = None if request.key else builder.waiting_copy(request.who, prepared[0])
                return copy or self._log(builder, request.who, prepared, request.key)

    def end_shelf(self, machine: str, until: int) -> None:
        with self._lock, reading_store(self._store.database.path) as store:
            self._log(self._builder(store, machine), _OWN, (EndShelf(until=until), None))

    def restart_learning(self, machine: str, who: str) -> None:
        """After its snapshot was lost: under a new baseline id, so no old name lands on it."""
        with self._lock, reading_store(self._store.database.path) as store:
            builder = self._builder(store, machine)
            self._log(builder, who, (builder.reset_after_loss(), None))

    def take_conditions(self, machine: str, who: str, packed: bytes) -> int:
        self._await_whole_log()
        with self._lock, reading_store(self._store.database.path) as store:
            builder = self._builder(store, machine)
            return self._log(builder, who, builder.learn_from(packed))

    def hear(self, told: list[Event]) -> None:
        """A machine whose settings changed has forgotten its faults, but the log has not."""
        for event in (each for each in told if each.kind == EventKind.LEARNING_RESTARTED):
            with self._lock, reading_store(self._store.database.path) as store:
                if (builder := self._builder(store, event.machine)).is_taught:
                    self._log(builder, _OWN, (Retrain(), None))

    def recover(self, packet: Packet) -> None:
        """Log a command again that the topic has and a store restored from a backup lacks.

        Otherwise it would apply, and the next retraining, which works from the log, would drop it.
        """
        database, number = self._store.database, packet.sequence
        if packet.origin != database.origin or number >= 2**62:
            return
        with self._lock, reading_store(database.path) as store:
            # Our own commands cannot wait for the log to be whole, so they give way instead.
            logged = store.command(number)
            if logged and (logged.who, logged.state) != (_OWN, "pending"):
                return
            if not (command := self._assemble(packet)) or (logged and logged.time <= command.time):
                return
            try:
                examples = label_history.taught_by(command)
            except (InputError, LookupError, TypeError):
                return  # The flow reports it.
            with database.transaction() as db:
                db.execute("DELETE FROM commands WHERE number = ?", [number])
                _insert(db, command, self._live_status.baseline_id(packet.machine), examples)
        if logged:
            with self._lock, reading_store(database.path) as store:
                self._log(self._builder(store, logged.machine), _OWN, (logged.action, None))

    def _assemble(self, packet: Packet) -> Command | None:
        number = packet.sequence
        parts = self._parts.get(number, {}) | {packet.part: packet.data}
        self._parts = {number: parts} if len(parts) < packet.parts else {}
        if not self._parts:
            packed = b"".join(data for _, data in sorted(parts.items()))
            with suppress(InputError):  # The flow reports it.
                return Command.from_bytes(packet.machine, number, packed)
        return None

    def _await_whole_log(self) -> None:
        """After a restore, a new command would take the number of one that is still to return."""
        if self._caught_up and not self._caught_up.wait(_PATIENCE_SECONDS):
            raise InputError(
                "the monitor has just started, and has not yet read the commands that Kafka may "
                "hold for it. Nothing was logged: try again once it has caught up"
            )

    def _builder(self, store: StoreReader, machine: str) -> CommandBuilder:
        return CommandBuilder(
            store, self._live_status.profile(machine), self._live_status.state(machine)
        )

    def _log(
        self, builder: CommandBuilder, who: str, prepared: Prepared, key: str | None = None
    ) -> int:
        (action, examples), now = prepared, self._clock()
        training_set = builder.training_set(action, examples)
        command = Command(builder.machine, 0, action, who, now, training_set)
        if len(packed := command.to_bytes()) > MAX_BYTES:
            raise InputError(
                f"its examples would pass {MAX_BYTES // 2**20} MB: take some back first"
            )
        with self._store.database.transaction() as db:
            number = _insert(db, command, builder.status.baseline_id, examples, packed, key)
        self._send()
        return number

    def _send(self) -> None:
        database = self._store.database
        with database.transaction() as db:
            unsent = "SELECT number, machine, unsent FROM commands WHERE unsent IS NOT NULL"
            waiting = db.execute(f"{unsent} ORDER BY number").fetchall()
        for number, machine, packed in waiting:
            payloads = encode_command(machine, database.origin, number, packed)
            self._spool.append((machine, payload) for payload in payloads)
            with database.transaction() as db:
                db.execute("UPDATE commands SET unsent = NULL WHERE number = ?", [number])


def _insert(
    db: sqlite3.Connection,
    command: Command,
    baseline_id: int,
    examples: bytes | None,
    unsent: bytes | None = None,
    key: str | None = None,
) -> int:
    """A command whose number is 0 gets the next."""
    action = command.action
    facts = command.number or None, command.machine, baseline_id, action.NAME, command.who
    details = (
        command.time,
        json.dumps(action.arguments),
        action.number if isinstance(action, Undo) else None,
    )
    insert = f"INSERT INTO commands VALUES ({'?, ' * 8}'pending', '', NULL, ?, ?, ?)"
    return int(db.execute(insert, [*facts, *details, examples, unsent, key]).lastrowid or 0)
