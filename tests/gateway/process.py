"""`modelvouch serve` as a real process."""

import asyncio
import json
import os
import signal
import sys
from contextlib import suppress

from tests.gateway.stage import until


class Served:
    def __init__(self, stage):
        self.stage, self.lines = stage, []

    async def start(self, *flags):
        """The stage's requests go to it from now on."""
        command = (
            sys.executable,
            "-m",
            "modelvouch",
            "serve",
            "--config",
            self.stage.save(),
            *flags,
        )
        environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
        self.process = await asyncio.create_subprocess_exec(
            *command, stderr=asyncio.subprocess.PIPE, env=environment, start_new_session=True
        )
        self._reading = asyncio.create_task(self._read())
        self.stage.stack.push_async_callback(self.kill)
        self.port = self.stage.port = int(
            (await self.logged("listening"))["url"].split(":")[2][:-3]
        )
        return self

    async def _read(self):
        async for line in self.process.stderr:
            self.lines.append(line.decode())

    def events(self, name):
        return [each for each in map(json.loads, self.lines) if each["event"] == name]

    async def logged(self, name, times=1):
        return (await until(lambda: self.events(name)[times - 1 :]))[0]

    async def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return await self.ended()

    async def ended(self):
        await asyncio.wait_for(self._reading, 30)
        return await self.process.wait()

    async def kill(self):
        if not self._reading.done():
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        await self.ended()
