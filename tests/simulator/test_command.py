"""`modelvouch simulate`, run as a user runs it."""

import re
import signal
import subprocess
import sys
from dataclasses import fields

import openai
import pytest

from modelvouch.cli.simulate import simulate
from modelvouch.simulator import Faults

PROGRAM = "import typer; from modelvouch.cli.simulate import simulate; typer.run(simulate)"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_it_serves_until_told_to_stop(ending):
    command = [sys.executable, "-c", PROGRAM, "--host", "picky:refuse_temperature"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A test run started in the background ignores SIGINT, and its children would too.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            banner = "".join(process.stdout.readline() for _ in range(5))
            assert "simulated" in banner
            url = re.search(r"--candidate-url (\S+) --candidate-model picky", banner)[1]
            with openai.OpenAI(base_url=url, api_key="key") as client:
                assert [model.id for model in client.models.list()] == ["reference", "picky"]
                with pytest.raises(openai.BadRequestError, match="temperature"):
                    client.chat.completions.create(
                        model="picky", messages=[{"role": "user", "content": "Hi"}], temperature=0
                    )
            process.send_signal(ending)
            assert process.communicate(timeout=10) == ("", "")
            assert process.returncode == 0
        finally:
            process.kill()


def test_every_fault_is_listed(capsys):
    simulate(list_faults=True)
    names = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert names == [fault.name for fault in fields(Faults)]
