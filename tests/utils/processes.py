"""Child processes that see no GPU. They start quickly, since a fork server has imported dalab."""

import multiprocessing
import multiprocessing.forkserver
import os
import socket
import sys
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import torch

EXIT_TIMEOUT = 120  # seconds
HIDDEN_GPU_ENVIRONMENT = {"CUDA_VISIBLE_DEVICES": ""}

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["dalab", "torch._dynamo", "tests.utils.configs", "tests.utils.training"])


def _start_fork_server():
    """Start the server without a GPU, since importing MMEngine selects the device."""
    with mock.patch.dict(os.environ, HIDDEN_GPU_ENVIRONMENT):
        multiprocessing.forkserver.ensure_running()


def _get_inherited_environment():
    return {key: value for key, value in os.environ.items() if key.startswith(("DALAB", "HF_"))}


def _initialise_process(environment):
    os.environ.update(environment)
    torch.set_num_threads(1)
    multiprocessing.set_start_method("fork", force=True)


def _run_job(job, arguments, environment, log_path):
    os.setsid()  # so that a signal can reach the process and its loader workers, as a terminal's does
    _initialise_process(environment)
    if log_path:
        os.dup2(os.open(log_path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    job(*arguments)


def start_process(job, *arguments, log=None, **environment):
    """Start `job(*arguments)` with further `environment` variables. Its stderr is appended to `log`."""
    _start_fork_server()
    environment = _get_inherited_environment() | environment
    process = _context.Process(target=_run_job, args=(job, arguments, environment, log))
    process.start()
    return process


def wait_for_exit(process):
    """Return the exit status of `process`, or kill it after `EXIT_TIMEOUT`."""
    process.join(EXIT_TIMEOUT)
    if process.is_alive():
        process.kill()
        raise TimeoutError(f"Process {process.pid} did not exit within {EXIT_TIMEOUT} s.")
    return process.exitcode


def run_process(job, *arguments, log=None, **environment):
    """Run `start_process` to its end, and return the exit status."""
    return wait_for_exit(start_process(job, *arguments, log=log, **environment))


def call_without_gpu(function, *arguments, **options):
    """Return or raise what `function` does on the CPU: in a child process if this one has a GPU."""
    if not torch.cuda.is_available():
        return function(*arguments, **options)
    _start_fork_server()
    with ProcessPoolExecutor(1, _context, _initialise_process, (_get_inherited_environment(),)) as executor:
        return executor.submit(function, *arguments, **options).result()


def build_rendezvous_environment():
    """Return the variables that a launcher sets, for a free port on the loopback interface."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    return dict(
        MASTER_ADDR="127.0.0.1",
        MASTER_PORT=str(port),
        GLOO_SOCKET_IFNAME="lo" if sys.platform == "linux" else "lo0",
    )


def run_on_ranks(world_size, job, *arguments, log=None):
    """Run a job as torchrun would, and return the exit status of each rank."""
    environment = build_rendezvous_environment() | dict(WORLD_SIZE=str(world_size))
    processes = [
        start_process(job, *arguments, log=log, **environment, RANK=str(rank), LOCAL_RANK=str(rank))
        for rank in range(world_size)
    ]
    return [wait_for_exit(process) for process in processes]
