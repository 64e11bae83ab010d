"""Four hosts as network namespaces with no route out, and a private Slurm inside the first. Needs root."""

import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from support import wait_for

# The hosts share one machine's cores, so their ranks must not each take them all.
SHARED_CORES = {"OMP_NUM_THREADS": "1"}
# Stands in for ssh: the command gets the host's network and name, and a /dev/shm of its own.
_ON_HOST = """#!/bin/bash
while [[ $1 == -* ]]; do shift; done
exec ip netns exec "$1" unshare --uts --ipc --mount \\
  sh -c 'hostname "$0"; mount -t tmpfs tmpfs /dev/shm; exec sh -c "$1"' "$1" "${*:2}"
"""
_SLURM = """ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
MpiDefault=none
ReturnToService=2
MailProg=/bin/true
SchedulerParameters=batch_sched_delay=0,sched_interval=1
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs=8 RealMemory=16000 Gres=gpu:2
PartitionName=debug Nodes=ALL Default=YES State=UP
"""


def missing(*programs):
    """Why these cannot be used here, or nothing."""
    absent = [program for program in ("ip", *programs) if not shutil.which(program)]
    if absent or os.geteuid():
        return f"this needs root and {', '.join(absent) or 'ip'}; `make test-cluster` installs them"
    return "network namespaces are not allowed here" if subprocess.run(["unshare", "--net", "true"]).returncode else ""


def sh(command, **settings):
    return subprocess.run(shlex.split(command), check=True, text=True, timeout=60, **settings)


def started(stack, command, **settings):
    process = subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, **settings)
    stack.callback(process.wait, 30)
    stack.callback(process.send_signal, signal.SIGTERM)
    return process


class Hosts:
    """`delay` in ms each way and `loss` in percent apply to all that a host receives, `rate` to all that it sends."""

    def __init__(self, stack, folder, count=4, *, delay=0, loss=0, rate=None):
        self.names = [f"gnn{os.getpid()}-h{number}" for number in range(1, count + 1)]
        self.login = Path(folder, "on-host")
        self.login.write_text(_ON_HOST)
        self.login.chmod(0o755)
        switch = f"gnn{os.getpid()}-switch"
        for name in switch, *self.names:
            sh(f"ip netns add {name}")
            stack.callback(sh, f"ip netns del {name}")
        sh(f"ip -n {switch} link add br0 up type bridge")
        addresses = "".join(f"10.77.0.{number} {name}\n" for number, name in enumerate(self.names, 1))
        for number, name in enumerate(self.names, 1):
            if delay:  # not every kernel has netem
                sh(f"ip -n {switch} tuntap add p{number} mode tap")
                sh(f"ip -n {name} tuntap add eth0 mode tap")
                started(
                    stack, [sys.executable, Path(__file__).with_name("delay.py"), delay, switch, f"p{number}", name]
                )
            else:
                sh(f"ip -n {switch} link add p{number} type veth peer name eth0 netns {name}")
            sh(f"ip -n {switch} link set p{number} master br0 up")
            for setting in "link set lo up", "link set eth0 addrgenmode none gso_max_segs 1 up":
                sh(f"ip -n {name} {setting}")
            sh(f"ip -n {name} addr add 10.77.0.{number}/24 dev eth0")
            etc = Path("/etc/netns", name)  # `ip netns exec` mounts these files over /etc
            etc.mkdir(parents=True)
            stack.callback(shutil.rmtree, etc)
            (etc / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n{addresses}")
            (etc / "resolv.conf").write_text("nameserver 127.0.0.1\n")
            if rate:
                sh(f"ip netns exec {name} tc qdisc add dev eth0 root tbf rate {rate} burst 32kb limit 1mb")
            if loss:
                rule = f"iif eth0 numgen random mod 100 < {loss} drop"
                table = f"table ip lossy {{\nchain input {{\ntype filter hook input priority 0\n{rule}\n}}\n}}\n"
                sh(f"ip netns exec {name} nft -f -", input=table)

    def mpirun(self):
        """Settings for `support.mpirun`, with MPICH."""
        options = ["-launcher", "ssh", "-launcher-exec", self.login, "-iface", "eth0", "-hosts", ",".join(self.names)]
        return {"prefix": ["ip", "netns", "exec", self.names[0]], "launcher": ["mpirun", *options]}


@contextmanager
def hosts(folder, count=4, **network):
    with ExitStack() as stack:
        yield Hosts(stack, folder, count, **network)


class Slurm:
    """One node that claims 8 CPUs and 2 GPUs."""

    def __init__(self, stack, folder):
        self._inside = ["ip", "netns", "exec", Hosts(stack, folder, 1).names[0]]
        self._conf = {"SLURM_CONF": f"{folder}/slurm.conf"}
        Path(folder, "slurm.conf").write_text(_SLURM.format(folder=folder, host=socket.gethostname().split(".")[0]))
        Path(folder, "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # its detection fails on hybrid layouts
        Path(folder, "gres.conf").write_text("Name=gpu File=/dev/zero\nName=gpu File=/dev/full\n")
        sh(f"mungekey -c -k {folder}/munge.key")
        files = {"key-file": "key", "socket": "sock", "pid-file": "pid", "seed-file": "seed"}
        munge = [
            "munged",
            "--foreground",
            "--force",
            *(f"--{name}={folder}/munge.{end}" for name, end in files.items()),
        ]
        for daemon in munge, ["slurmctld", "-D", "-c"], ["slurmd", "-D"]:
            silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            started(stack, [*self._inside, *daemon], env=os.environ | self._conf, **silent)
            wait_for(Path(folder, "munge.sock").exists, 10, "munge")
        wait_for(lambda: "idle" in self("sinfo", check=False), 60, "idle Slurm node")
        stack.callback(self._cancel_all)

    def _cancel_all(self):
        self("scancel", "--partition=debug")
        with suppress(AssertionError):
            wait_for(lambda: not self("squeue", "--noheader"), 40, "empty queue")

    def __call__(self, *command, env=None, check=True):
        settings = {"env": (env or os.environ) | self._conf, "capture_output": True, "text": True, "timeout": 60}
        done = subprocess.run([*self._inside, *map(str, command)], **settings)
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()

    def states(self, job):
        return set(self("squeue", "--noheader", "--states=all", "--format=%T", f"--jobs={job}").split())

    def finish(self, job, seconds=400):
        """The final states of a job or of an array's tasks."""
        busy = {"PENDING", "RUNNING", "COMPLETING", "REQUEUED"}
        wait_for(lambda: time.sleep(0.3) or not self.states(job) & busy, seconds, f"end of job {job}")
        return self.states(job)
