"""A PostgreSQL server of the tests' own, on loopback."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.engine.server import free_port

PASSWORD = "pg-secret-Zx81"


def find_programs():
    on_path = [Path(found).resolve().parent for found in [shutil.which("initdb")] if found]
    folders = [*sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True), *on_path]
    return next((each for each in folders if (each / "initdb").exists()), None)


class Server:
    def __init__(self, folder):
        self._folder, self._numbers = folder, count()
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        if self._user:
            shutil.chown(folder, self._user)
        self._port = free_port()
        self._run(
            "initdb", "--no-sync", "--auth=trust", "--username=tests", "--encoding=UTF8", "data"
        )

    def _run(self, program, *arguments):
        command = [find_programs() / program, *arguments]
        subprocess.run(
            command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL
        )

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k '' -F"
        self._run("pg_ctl", "start", "--wait", "--pgdata=data", "--log=log", "-o", options)

    def stop(self):
        if (self._folder / "data/postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--wait", "--pgdata=data", "--mode=fast")

    def new_database(self):
        name = f"test{next(self._numbers)}"
        self._run("createdb", "--host=127.0.0.1", f"--port={self._port}", "--username=tests", name)
        return f"postgresql://tests:{PASSWORD}@127.0.0.1:{self._port}/{name}"


@contextmanager
def run_postgresql():
    with TemporaryDirectory() as folder:
        server = Server(Path(folder))
        try:
            server.start()
            yield server
        finally:
            server.stop()
