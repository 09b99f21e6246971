"""Start jobs from a process that has already imported the libraries, which takes most of a small job's time.

`_warm.py --serve SOCKET` is that process, and lives until its standard input closes or it is told to end.
`_warm.py SCRIPT ...` has it fork and run a script, or runs the script as usual if the server is not ready or
does not suit.
"""

# Every job pays for the imports at the top, so they are few.
# ruff: noqa: PTH109, PTH120
import marshal
import os
import socket
import sys

# The libraries read these when they are imported, so a job must have the server's.
READ_AT_IMPORT = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PJRT_NPROC", "UAMP_DEVICE")
PRELOADED = [
    "numba.np.arraymath",
    "scipy.stats",
    "matplotlib.backends.backend_agg",
    "uamp.certificates.certification",
    "uamp.certificates.smoothing.cohen",
    "uamp.io.models.files",
    "uamp.io.stored_data",
    "uamp.models.training.node_classifier",
    "uamp.moments.propagation",
    "uamp.reporting.tables",
]


def submit(arguments: list[str]) -> int:
    """The job gets this process's streams, folder and environment, and ends when it does."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(os.environ["UAMP_WARM"])
            socket.send_fds(connection, [b"."], [0, 1, 2])
            connection.sendall(marshal.dumps((arguments, os.getcwd(), dict(os.environ))))
            accepted = connection.recv(1)
        except OSError:
            accepted = b""
        if accepted:
            return (connection.recv(1) or b"\1")[0]
    os.execv(sys.executable, [sys.executable, *arguments])


def serve(address: str) -> None:
    import gc
    import importlib
    import select
    import shutil
    import signal

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches it through Snakemake's end.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    # These would end it without its clean-up. Under `nohup` one is ignored, and stays so.
    endings = [each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) == signal.SIG_DFL]
    signalled, wake = os.pipe()
    for each in endings:
        signal.signal(each, lambda *_: os.write(wake, b"."))
    try:
        gc.disable()
        for name in PRELOADED:
            importlib.import_module(name)
        importlib.import_module("numba.core.registry").cpu_target.target_context.refresh()
        # The jobs compile the same small programs. This cache lasts for one run on one machine.
        settings = importlib.import_module("jax").config
        settings.update("jax_compilation_cache_dir", os.path.dirname(address))
        settings.update("jax_persistent_cache_min_compile_time_secs", 0)
        gc.freeze()
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(address)
            listener.listen()
            while select.select([listener, sys.stdin, signalled], [], [])[0] == [listener]:
                with listener.accept()[0] as connection:
                    if not os.fork():
                        try:
                            for each in endings:
                                signal.signal(each, signal.SIG_DFL)
                            listener.close()
                            _supervise(connection)
                        finally:
                            os._exit(0)
    finally:
        shutil.rmtree(os.path.dirname(address), ignore_errors=True)


def _supervise(connection: socket.socket) -> None:
    import select
    import signal

    _, streams, _, _ = socket.recv_fds(connection, 1, 3)
    with connection.makefile("rb") as request:
        arguments, folder, environment = marshal.load(request)
    if any(environment.get(name) != os.environ.get(name) for name in READ_AT_IMPORT):
        return
    connection.sendall(b".")
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    ended, _held_by_job = os.pipe()
    if not (job := os.fork()):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for target, stream in enumerate(streams):
            os.dup2(stream, target)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        os._exit(_run(arguments))
    os.close(_held_by_job)
    if ended not in select.select([ended, connection.fileno()], [], [])[0]:
        os.kill(job, signal.SIGTERM)
    status = os.waitstatus_to_exitcode(os.waitpid(job, 0)[1])
    connection.sendall(bytes([status if status >= 0 else 128 - status]))


def _run(arguments: list[str]) -> int:
    import runpy
    import traceback

    sys.argv = arguments
    try:
        runpy.run_path(arguments[0], run_name="__main__")
        return 0
    except SystemExit as end:
        if isinstance(end.code, str):
            print(end.code, file=sys.stderr)
        return end.code if isinstance(end.code, int) else int(end.code is not None)
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()
        sys.stderr.flush()


if __name__ == "__main__":
    if sys.argv[1] == "--serve":
        serve(sys.argv[2])
    else:
        sys.exit(submit(sys.argv[1:]))
