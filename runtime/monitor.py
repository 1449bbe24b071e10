"""The monitor process of one line."""

import logging
import os
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event as Flag

from starlette.applications import Starlette

from brinell.connectors.availability import Availability
from brinell.connectors.command_service import CommandService
from brinell.connectors.inputs.log_reader import Log, LogReader
from brinell.connectors.inputs.rejects import Rejects
from brinell.connectors.kafka.broker import Broker
from brinell.connectors.kafka.topic_log import TopicLog
from brinell.connectors.live_status import LiveStatus
from brinell.connectors.metrics.pipeline import Pipeline
from brinell.connectors.model_file import load_line
from brinell.connectors.outputs.event_sinks import log_events, spool_events
from brinell.connectors.outputs.evidence import keep_evidence, prune_evidence
from brinell.connectors.outputs.sink import ResultWriter
from brinell.connectors.sources.line import check_readable
from brinell.connectors.spectra.archive import Archive
from brinell.connectors.spectra.recorder import Recorder
from brinell.connectors.spool.log import SpoolLog
from brinell.connectors.spool.queue import Spool
from brinell.connectors.state_folder import StateFolder
from brinell.connectors.store.reader import reading_store
from brinell.connectors.store.writer import StoreWriter
from brinell.connectors.web import server
from brinell.connectors.web.guard import Access
from brinell.console.live.app import console_app
from brinell.console.live.plant import OtherLine, OtherLines
from brinell.console.live.views import Views
from brinell.console.live.weekly import WeeklySummary, summary_of_week
from brinell.core.outcomes import Event, Outcome, by_machine
from brinell.core.settings.plant import Plant
from brinell.flows.execution import Cluster
from brinell.flows.monitor import check_snapshots, monitor
from brinell.models.analyses.registry import event_kinds
from brinell.models.profile import Profiles
from brinell.runtime.gateway import forwarding, mqtt_events, open_spool, polling, sync_spools
from brinell.runtime.service import in_thread, in_thread_until_done
from brinell.runtime.serving import Serving

_GRACE_SECONDS = 20
_ANY_ADDRESS = ("0.0.0.0", "::")

log = logging.getLogger(__name__)


def run(
    plant: Plant,
    line: str,
    stop: Flag,
    serving: Serving,
    record: Path | None = None,
    cluster: Cluster | None = None,
    on_ready: Callable[[], None] = lambda: None,
) -> None:
    profiles = load_line(plant, line)
    if cluster and cluster.process:
        _assist(plant, profiles, serving, cluster, stop)
        return
    access = serving.access(plant, line, console=True)
    if plant.kafka is None:
        check_readable(plant, line)
    state, live_status = StateFolder(plant.state / line), LiveStatus(line, profiles)
    pipeline = Pipeline(
        line, "monitor", state.path, Rejects(state.rejects("monitor")), live_status=live_status
    )

    with ExitStack() as stack:
        stack.enter_context(state.held_by("monitor"))
        listening = stack.enter_context(
            server.listen(serving.host, serving.port or plant.port(line))
        )
        address = _address(serving.host, listening.getsockname()[1])
        pipeline.console = (access.url or address).rstrip("/")
        state.check_store()
        if state.snapshots.exists():
            check_snapshots(state.snapshots)
        store = stack.enter_context(closing(StoreWriter(state.store, profiles, plant.retention)))
        state.ensure_snapshots(store.has_history)
        source, commands = _open_input(stack, plant, state, pipeline, stop)
        reader = pipeline.reader = LogReader(
            source, profiles, pipeline.rejects, stop, bool(cluster)
        )

        of_outcomes: list[Callable[[list[Outcome]], None]]
        of_outcomes = [reader.take_receipts, live_status.write, pipeline.time_verdicts]
        if record:
            from brinell.connectors.outputs import results

            results.refuse_to_replace(record, "name another folder")
            recorded = stack.enter_context(results.Results(record, profiles, True))
            of_outcomes.append(lambda found: recorded.write(by_machine(found)))
        caught_up = source.caught_up if isinstance(source, TopicLog) else None
        command_service = CommandService(live_status, store, commands, caught_up=caught_up)
        views, others = Views(live_status, store, state.evidence), _other_lines(plant, line, access)
        # The store comes after the spools: it is what says that a silence has been announced.
        of_events: list[Callable[[list[Event]], None]] = [
            partial(sync_spools, pipeline),
            partial(keep_evidence, state.evidence, profiles),
            *_open_outputs(stack, plant, state, pipeline, stop),
            *_open_notifiers(stack, plant, state, pipeline, views, others, stop),
            store.keep_events,
            partial(prune_evidence, state.evidence, state.store),
            partial(log_events, line),
            command_service.hear,
        ]
        writer = ResultWriter(store, of_outcomes, of_events)
        stack.enter_context(
            _telling_availability(writer, command_service, live_status, pipeline, stop)
        )

        routes = [
            server.metrics_route(pipeline.metrics),
            *server.health_routes(pipeline.stuck, pipeline.unready),
        ]
        archive = stack.enter_context(closing(Archive(state.path, plant.retention, len(profiles))))
        recorder = reader.tap = Recorder(live_status, archive)
        stack.enter_context(in_thread(partial(recorder.run, stop), stop))
        app = console_app(
            views, recorder, command_service, access, pipeline.unready, routes, others
        )
        stack.enter_context(server.serving(app, access, listening))
        state.note_address(address)
        log.info("Monitoring line %s. Console: %s, metrics: %s/metrics", line, address, address)
        on_ready()

        flow = partial(
            monitor,
            plant,
            profiles,
            state.snapshots,
            cluster,
            reader,
            writer,
            command_service.recover,
        )
        _until_stopped(flow, stop, lambda: reader.heard is not None) if cluster else flow()
    log.info("Stopped")


def _other_lines(plant: Plant, line: str, access: Access) -> OtherLines:
    lines = (
        OtherLine(name, len(each.machines), each.url, plant.state / name / "address")
        for name, each in plant.lines.items()
        if name != line
    )
    return OtherLines(tuple(lines), access.read_token or access.token)


def _telling_availability(
    writer: ResultWriter,
    commands: CommandService,
    live_status: LiveStatus,
    pipeline: Pipeline,
    stop: Flag,
) -> AbstractContextManager[None]:
    def tell(events: list[Event]) -> None:
        live_status.write([*events])
        writer.tell(events)

    with reading_store(writer.store.database.path) as store:
        availability = Availability(live_status, store, tell, commands, pipeline.unready)
    return in_thread(partial(availability.run, stop), stop)


def _open_input(
    stack: ExitStack, plant: Plant, state: StateFolder, pipeline: Pipeline, stop: Flag
) -> tuple[Log, Spool]:
    """The log that the monitor reads, and the spool by which a command gets into it."""
    if plant.kafka is None:
        stack.enter_context(state.held_by("gateway"))
        signals = stack.enter_context(open_spool(plant, state, "signals", pipeline))
        stack.enter_context(polling(plant, signals, pipeline, stop))
        return SpoolLog(signals), signals
    pipeline.broker, topic = Broker(plant.kafka, stop), plant.kafka.signals_topic(pipeline.line)
    commands = stack.enter_context(open_spool(plant, state, "commands", pipeline))
    stack.enter_context(forwarding(plant, commands, topic, pipeline, stop))
    machines = len(plant.lines[pipeline.line].machines)
    return TopicLog(pipeline.broker, topic, pipeline.rejects, machines), commands


def _open_outputs(
    stack: ExitStack, plant: Plant, state: StateFolder, pipeline: Pipeline, stop: Flag
) -> list[Callable[[list[Event]], None]]:
    line, outputs = pipeline.line, list[Callable[[list[Event]], None]]()
    if plant.kafka:
        spool = stack.enter_context(open_spool(plant, state, "events", pipeline))
        stack.enter_context(
            forwarding(plant, spool, plant.kafka.events_topic(line), pipeline, stop)
        )
        outputs.append(partial(spool_events, line, spool, event_kinds()))
    if plant.webhook:
        from brinell.connectors.outputs.webhook import WebhookSender

        spool, finished = stack.enter_context(open_spool(plant, state, "webhook", pipeline)), Flag()
        kinds = event_kinds() if plant.webhook.kinds is None else plant.webhook.kinds
        caller = WebhookSender(plant.webhook, spool, pipeline.rejects)
        stack.enter_context(in_thread_until_done(lambda: caller.run(finished), finished, stop))
        outputs.append(partial(spool_events, line, spool, kinds))
    if mqtt := stack.enter_context(mqtt_events(plant, state, pipeline, stop)):
        outputs.append(partial(spool_events, line, mqtt, event_kinds()))
    return outputs


def _open_notifiers(
    stack: ExitStack,
    plant: Plant,
    state: StateFolder,
    pipeline: Pipeline,
    views: Views,
    others: OtherLines,
    stop: Flag,
) -> Iterator[Callable[[list[Event]], None]]:
    for name, settings in plant.notify.items():
        from brinell.connectors.outputs.notifications import Notifier

        spool = stack.enter_context(open_spool(plant, state, f"notify-{name}", pipeline))
        notifier, finished = (
            Notifier(name, settings, spool, views.live_status, pipeline.console),
            Flag(),
        )
        stack.enter_context(in_thread_until_done(partial(notifier.run, finished), finished, stop))
        # The summary is of the whole plant, so only one line sends it.
        if settings.weekly_summary and pipeline.line == next(iter(plant.lines)):
            weekly = WeeklySummary(
                settings.weekly_summary,
                state.path / f"notify-{name}.summary",
                partial(summary_of_week, views, others, pipeline.console),
                notifier.take_summary,
            )
            stack.enter_context(in_thread(partial(weekly.run, stop), stop))
        yield notifier.take


def _address(host: str, port: int) -> str:
    host = socket.gethostname() if host in _ANY_ADDRESS else host
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _assist(
    plant: Plant, profiles: Profiles, serving: Serving, cluster: Cluster, stop: Flag
) -> None:
    """A cluster's other processes keep nothing. They end when the first ends its input."""
    with ExitStack() as stack:
        if serving.port:
            app, listening = (
                Starlette(routes=server.health_routes(str, str)),
                server.listen(serving.host, serving.port),
            )
            stack.enter_context(server.serving(app, Access(local=False), listening))
        # Bytewax wants a folder to look for recovery partitions in, and finds none in an empty one.
        empty = Path(stack.enter_context(TemporaryDirectory(prefix="brinell-")))
        log.info("Process %d of the cluster has started", cluster.process)
        _until_stopped(partial(monitor, plant, profiles, empty, cluster), stop, lambda: True)


def _until_stopped(flow: Callable[[], None], stop: Flag, formed: Callable[[], bool]) -> None:
    """Bytewax waits for its peers where no signal reaches, and for ever if one is gone."""
    running = ThreadPoolExecutor(1, "flow").submit(flow)
    running.add_done_callback(lambda _: stop.set())
    stop.wait()
    try:
        running.result(_GRACE_SECONDS if formed() else 1)
    except TimeoutError:
        log.warning("Stopped without the rest of the cluster. It resumes from its last snapshot")
        os._exit(0)
