"""A training job, from the user's files to a run folder."""

import logging
import signal
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import torch

from hpc_gnn import launcher
from hpc_gnn.comm.world import World
from hpc_gnn.config import FIELDS, Options, flag, shown
from hpc_gnn.errors import Interrupted, UserError
from hpc_gnn.graph.load import inputs_of
from hpc_gnn.graph.source import Source
from hpc_gnn.kernels import tuning
from hpc_gnn.limits import peak_memory
from hpc_gnn.models.custom import MakeLayer
from hpc_gnn.overwriting import check_run_folder
from hpc_gnn.reporting import summaries
from hpc_gnn.reporting.progress import Progress
from hpc_gnn.tasks.task import Prepared
from hpc_gnn.training import jobs, lock, memory, prepare, resume
from hpc_gnn.training.checkpoint import load_model
from hpc_gnn.training.loop import Loop
from hpc_gnn.training.run import Run
from hpc_gnn.training.signals import Signals
from hpc_gnn.words import counted

_LOG = logging.getLogger("hpc_gnn")


@dataclass
class Training:
    world: World
    task: str
    source: Source
    run: Run
    options: Options
    signals: Signals
    progress: Progress
    overwrite: bool = False
    init_from: Run | None = None
    layer: MakeLayer | None = None
    dense: Options | None = None  # replaces `options` on a graph that suits it

    def result(self) -> dict[str, Any]:
        """Collective."""
        result = self.finish()
        self.progress.say(summaries.closing(result, self.run.folder))
        return result

    @tuning.explaining_device_memory()
    def finish(self, *, keep: bool = False) -> dict[str, Any]:
        """Start the run, go on with it or find it finished. With `keep`, it is not overwritten. Collective."""
        world, start = self.world, time.monotonic()
        device, hosts = jobs.claim_hardware(world, self.options), memory.hosts_of(world, self.options)
        with ExitStack() as held:
            plan, files, record = world.on_root(
                lambda: self._prepare(held, self.overwrite and not keep, device, hosts), patient=True
            )
            self.options = world.from_root(self.options)
            if plan.result is None:
                return self._train(plan, files, record, device, start)
            world.on_root(lambda: self._say_finished(plan))
        return plan.result

    def _say_finished(self, plan: resume.Plan) -> None:
        """Where the command differs from the one that gave the result, this is said even with --quiet."""
        text = f"{self.run.folder} is finished already, so this is its old result"
        unused = []
        for name, (was, now) in plan.changes.items():
            if name != "cache_dir":
                asked = f"{flag(name)} {shown(now)}" if name in FIELDS else counted(now, "rank")
                unused.append(f"{asked} (it had {shown(was)})")
        if self.init_from is not None and str(self.init_from.folder) != self.run.marker().get("init_from"):
            unused.append(f"--init-from {self.init_from.folder}")
        if unused:
            _LOG.warning(
                "%s: %s had no effect. Use --overwrite or another --out to train anew.", text, ", ".join(unused)
            )
        else:
            self.progress.say(text)

    def _prepare(
        self, held: ExitStack, overwrite: bool, device: torch.device, hosts: list[memory.Host]
    ) -> tuple[resume.Plan, Any, dict[str, Any]]:
        """The plan, the prepared files, and what the run is to record of its input."""
        run, say, ranks = self.run, self.progress.say, self.world.size
        check_run_folder(run.folder)
        check_lock = held.enter_context(lock.locked(run.folder))
        if self.dense and not resume.starts_anew(run, overwrite) and run.options({}).recipe == self.dense.recipe:
            self.options = self.dense
        plan = resume.plan(run, self.task, self.options, ranks, overwrite=overwrite)
        earlier = None if plan.anew else run
        if self.init_from is not None and (plan.anew or not run.checkpoint.exists()):
            self._check_init(earlier := self.init_from)
        say(f"preparing {self.source} for {counted(ranks, 'rank')}")
        preparation = prepare.preparation(
            self.task, self.source, replace(self.options, device=device.type), earlier, hosts
        )
        for line in preparation.notes:
            say(line)
        if plan.anew and self.dense and isinstance(preparation, prepare.Preparation) and preparation.adopts(self.dense):
            say("the graph is dense and has no features, so it gets --recipe dense")
            self.options, plan = self.dense, resume.plan(run, self.task, self.dense, ranks, overwrite=overwrite)
        if not plan.anew:
            resume.check_graph(run, preparation)
        if plan.result is not None:
            return plan, None, {}
        files = preparation.for_training(ranks, None if earlier is not run else run.split)
        say(summaries.shards_line(files.summary, files.shards))
        check_lock()
        inputs = {*inputs_of(self.source), *preparation.imported_from, *([] if plan.anew else run.inputs())}
        reading = preparation.reading if plan.anew else run.reading()
        return plan, files, {"key": preparation.key, "reading": reading.to_json(), "inputs": sorted(inputs)}

    def _check_init(self, earlier: Run) -> None:
        if earlier.folder.resolve() == self.run.folder.resolve():
            raise UserError("--init-from and --out name the same run. Give the new one a folder of its own.")
        task, options = earlier.describe({})
        names = [name for name, option in FIELDS.items() if option.metadata["shape"]]
        if differences := resume.differing(options, self.options, names) if task == self.task else f"the task {task}":
            raise UserError(f"--init-from needs the same model, but {earlier.folder} was trained with {differences}.")

    def _train(
        self, plan: resume.Plan, files: Prepared, record: dict[str, Any], device: torch.device, start: float
    ) -> dict[str, Any]:
        world, run, options = self.world, self.run, self.options
        work = jobs.open_task(world, self.task, files, options, device, plan.total_batch, self.layer)
        if self.init_from is not None and (plan.anew or not world.on_root(run.checkpoint.exists)):
            load_model(work, self.init_from.model)
        marker = {
            "task": self.task, "graph": str(self.source), **record, "total_batch": work.total_batch,
            "settings": plan.settings, "slurm_job": launcher.slurm_job(), "directed": files.outline.directed,
            "two_sided": files.outline.two_sided, "init_from": self.init_from and str(self.init_from.folder),
        }  # fmt: skip
        world.on_root(lambda: run.start(marker, options, files.graph, files.split, anew=plan.anew))
        work.job.files = replace(files, graph=run.graph, split=run.split)  # caches get purged
        loop = Loop(world, work, options, run, self.progress)
        prepared, first = time.monotonic() - start, loop.history.steps
        setup = {
            "task": self.task, "method": options.method, "model": options.model, "ranks": world.size,
            "hosts": world.hosts, "threads": torch.get_num_threads(), "device": device.type,
            "precision": loop.stepper.precision, "total_batch": work.total_batch,
        }  # fmt: skip
        place = tuning.describe_device(device, options.device)
        self.progress.say(summaries.setup_line(setup, place, loop.stepper.steps_per_epoch))
        if not plan.anew:
            changes = "".join(f", {name} {shown(was)} -> {shown(now)}" for name, (was, now) in plan.changes.items())
            self.progress.say(f"resuming after step {first:,}{changes}")
            world.on_root(lambda: run.append("resumes.jsonl", {"step": first, "changed": plan.changes}))

        earlier = loop.history.elapsed
        if any(world.gather_all(bool(self.signals.received))):
            self._leave(first)
        figures = loop.train(self.signals) or self._leave(loop.history.steps)
        result: dict[str, Any] = setup | {"metric": work.selection[0], "size": files.size} | figures | work.yardsticks()
        result["seconds"] = {"prepare": prepared, **result["seconds"], "total": earlier + time.monotonic() - start}
        result["peak_memory_bytes"] = world.gather_all(peak_memory())
        result = world.from_root(result)
        world.on_root(lambda: run.write_result(result))
        return result

    def _leave(self, last: int) -> NoReturn:
        """SIGUSR1 warns of the time limit. After SIGTERM, requeueing is for Slurm or the user to decide."""
        job, received = launcher.slurm_job(), set().union(*self.world.gather_all(self.signals.received))
        name = "SIGTERM" if signal.SIGTERM in received else "SIGUSR1"
        if not self.signals.progressed:
            raise Interrupted(
                f"{name} came before this job's first step, so it is not requeued. Ask for more time, or make the "
                "shards ahead with `hpc-gnn partition`."
            )
        if self.world.from_root(job is not None) and name == "SIGUSR1":
            self.progress.say(f"saved step {last:,} on {name}; requeueing job {job}")
            with self.signals.noting(signal.SIGTERM):
                self.world.on_root(lambda: launcher.requeue(str(job)))
        command = "The same command, without --overwrite," if self.overwrite else "The same command"
        raise Interrupted(f"saved step {last:,} of {self.run.folder} on {name}. {command} resumes it.")
