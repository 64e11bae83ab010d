"""What the launcher and Slurm say about this process, which is known before MPI starts."""

import os
import subprocess

from hpc_gnn.errors import UserError

# The first that is set counts: an mpirun inside Slurm inherits the variables of the srun that started its helpers.
_VARIABLES = {
    "Open MPI's mpirun": ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    "MPICH's mpirun, or srun --mpi=pmi2": ("PMI_RANK", "PMI_SIZE"),
    "srun": ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
}


def launched() -> tuple[str, int, int]:
    """The launcher, this process's place among those that it started, and their number."""
    for name, (place, count) in _VARIABLES.items():
        in_shell = name == "srun" and "SLURM_PTY_PORT" in os.environ  # `srun --pty bash` gives only one task a shell
        if os.environ.get(place, "").isdigit() and os.environ.get(count, "").isdigit() and not in_shell:
            return name, int(os.environ[place]), int(os.environ[count])
    return "", 0, 1


def check_launcher(library: str, ranks: int) -> None:
    """A launcher that does not speak the library's protocol starts separate jobs of one rank each."""
    name, _, count = launched()
    if ranks == 1 and count > 1:
        protocol = "pmix" if library == "Open MPI" else "pmi2"
        raise UserError(
            f"{name} started {count} processes, but {library} sees each as a job of one rank: the launcher does not "
            f"match the MPI library. Use the mpirun that came with {library}, or srun --mpi={protocol}."
        )


def slurm_job() -> str | None:
    """As scontrol names it. The plain id of an array's last task would stand for the whole array."""
    if "SLURM_ARRAY_TASK_ID" in os.environ:
        return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    return os.environ.get("SLURM_JOB_ID")


def was_requeued() -> bool:
    return os.environ.get("SLURM_RESTART_COUNT", "0") != "0"


def requeue(job: str) -> None:
    """Slurm then ends the job with SIGTERM."""
    try:
        subprocess.run(["scontrol", "requeue", job], check=True, capture_output=True, text=True, timeout=120)
    except (OSError, subprocess.SubprocessError) as error:
        cause = str(getattr(error, "stderr", None) or error).strip()
        raise UserError(
            f"job {job} could not be requeued ({cause}). Its run is saved: submit it again, without --overwrite."
        ) from None
