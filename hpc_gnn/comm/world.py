"""The ranks of a job, their hosts, and how they fail together."""

import functools
import os
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from types import TracebackType
from typing import Any

from hpc_gnn.background import repeating
from hpc_gnn.comm.channel import Channel
from hpc_gnn.comm.ledger import Ledger
from hpc_gnn.comm.runtime import MPI, unlink_library_segments
from hpc_gnn.comm.watch import Watch
from hpc_gnn.errors import SharedError, UserError
from hpc_gnn.launcher import check_launcher, launched


class World(Channel):
    """Use it in a `with` statement, on all ranks. Without `mpirun` it is a world of one.

    A `SharedError` leaves the statement in good order. Any other exception may have left the other ranks waiting for
    this one, so it aborts the job.
    """

    def __init__(self, comm: Any = None) -> None:
        if comm is None:
            check_launcher(MPI.get_vendor()[0], MPI.COMM_WORLD.size)
        self.resources = ExitStack()  # closed collectively, last in first out
        parent = MPI.COMM_WORLD if comm is None else comm
        host = self._own(parent.Split_type(MPI.COMM_TYPE_SHARED, parent.rank))
        settings = Ledger(), host.size == parent.size
        super().__init__(self._own(parent.Dup()), *settings)
        if self.size > 1 and MPI.Query_thread() < MPI.THREAD_MULTIPLE:
            raise SharedError("this MPI library was built or started without MPI_THREAD_MULTIPLE, which hpc-gnn needs.")
        self.prefetch, self.ghosts, self.gradients = (Channel(self._own(parent.Dup()), *settings) for _ in range(3))
        self.host = Channel(host, self.ledger, True)
        self.host_ranks = self.host.gather_all(self.rank)
        self.hosts = sum(self.gather_all(self.host.rank == 0))
        if comm is None and self.host.rank == 0:
            unlink_library_segments()
        if self.hosts > 1:
            # Keep calling MPI while this rank computes: most libraries answer another host's Get only inside a call.
            self.resources.enter_context(repeating(self._own(parent.Dup()).Iprobe, 0.0005, "mpi-progress"))
        self._watch: Watch | None = None

    def watch(self, limit: float) -> None:
        """From now on, end the job if a rank is silent for `limit` seconds. Collective."""
        if self.size > 1 and self._watch is None:
            self._watch = Watch(self._own(self.comm.Dup()), lambda text: self._end(f"error: {text}", 1), limit)
            self.resources.callback(self._watch.close)

    def _own(self, comm: Any) -> Any:
        self.resources.callback(comm.Free)
        return comm

    def __enter__(self) -> World:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if error is not None and not isinstance(error, SharedError) and self.size > 1:
            self._abort(error)
        self.resources.close()

    def _abort(self, error: BaseException) -> None:
        # Where all ranks fail alike, the first one's report ends the job before the others give theirs.
        time.sleep(min(2.0, 0.5 * self.rank))
        if isinstance(error, KeyboardInterrupt):
            self._end("interrupted", 130)
        elif isinstance(error, UserError | OSError | MemoryError):
            self._end(f"error on rank {self.rank}: {str(error) or type(error).__name__}", 1)
        else:
            self._end(f"error on rank {self.rank}:\n{''.join(traceback.format_exception(error))}", 1)

    def _end(self, message: str, code: int) -> None:
        print(message, file=sys.stderr)
        sys.stdout.flush()
        sys.stderr.flush()
        time.sleep(0.1)  # for the launcher to pass the message on
        self.comm.Abort(code)

    @contextmanager
    def together(self) -> Iterator[None]:
        """Run a body without collectives. If it meets bad input on any rank, all raise that error. Collective."""
        message = None
        try:
            yield
        except (UserError, OSError) as error:
            message = str(error)
        self.barrier()
        for first in filter(None, self.gather_all(message)):
            raise SharedError(first)

    def on_root[T](self, work: Callable[[], T], *, patient: bool = False) -> T:
        """Run `work` on rank 0 while the others sleep, and give all its small result. Collective.

        With `patient`, it may take any time without counting as silence.
        """
        with self._watch.excusing_root() if self._watch and patient else nullcontext(), self.together():
            result: Any = work() if self.rank == 0 else None
        return self.from_root(result)

    def write_on_root[T](self, writer: AbstractContextManager[Callable[[T], None]], chunks: Iterable[T]) -> None:
        """Rank 0 opens `writer` and gives it the chunks, whose making may be collective. Collective."""
        appenders: list[Callable[[T], None]] = []
        with ExitStack() as stack:

            def append(chunk: T) -> None:
                with ExitStack() as failing:  # lets the writer explain an error, and clean up
                    failing.push(stack)
                    appenders[0](chunk)
                    failing.pop_all()

            self.on_root(lambda: appenders.append(stack.enter_context(writer)))
            for chunk in chunks:
                self.on_root(functools.partial(append, chunk))
            self.on_root(stack.close, patient=True)

    def core_share(self) -> int:
        """This rank's share of the cores that it may run on, or OMP_NUM_THREADS if that is fewer. Collective."""
        allowed = os.sched_getaffinity(0)
        users = Counter(core for cores in self.host.gather_all(allowed) for core in cores)
        share = max(1, int(sum(1 / users[core] for core in allowed) + 1e-6))
        limit = os.environ.get("OMP_NUM_THREADS", "")
        return min(share, int(limit)) if limit.isdigit() and int(limit) else share


def print_once(text: str, stream: Any) -> None:
    """All ranks call it. The others linger, since a launcher ends the whole job as soon as one of them fails."""
    if MPI.COMM_WORLD.rank == 0 and launched()[1] == 0:
        print(text, file=stream, flush=True)
    elif stream is sys.stderr and MPI.COMM_WORLD.size == 1:  # without a common world, nothing else holds them back
        time.sleep(3)
