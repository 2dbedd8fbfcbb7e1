"""Starting each proxy in front of an upstream, on loopback."""

import json
import os
import resource
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, Request, build_opener

from benchmarks.engine.binaries import CACHE_DIR
from benchmarks.engine.server import free_port
from benchmarks.hub import download_model

PEERS = CACHE_DIR / "peers"
PROXY_CORE, LOAD_CORE = sorted(os.sched_getaffinity(0))[:2]
KEY, TOKEN = "sk-benchmark-0123456789", "admin-benchmark-0123456789"
_NGINX = """daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{ worker_connections 8192; }}
http {{
  access_log off; client_max_body_size 4m; client_body_buffer_size 4m; keepalive_requests 10000000;
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t;
  uwsgi_temp_path t; scgi_temp_path t;
  {before}
  server {{ listen 127.0.0.1:{port} backlog=4096; location / {{ {location} }} }}
}}"""


@dataclass
class Running:
    process: subprocess.Popen
    port: int
    headers: dict[str, str] = field(default_factory=dict)
    model: str = "auto"

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    def send(self, path: str, body: dict | None = None, key: str = KEY) -> tuple[Message, str]:
        """The headers and text of a successful answer. With no body it is a GET."""
        headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = Request(f"http://127.0.0.1:{self.port}{path}", data, headers)
        with build_opener(ProxyHandler({})).open(request) as response:
            return response.headers, response.read().decode()

    def rollout(self, action: str = "", **body: str) -> dict:
        """The status, after the action if there is one."""
        return json.loads(self.send(f"/admin/rollout/{action}", body if action else None, TOKEN)[1])

    @contextmanager
    def awake(self) -> Iterator["Running"]:
        """Proxies that take turns are stopped in between, so that none has a busy neighbour."""
        os.killpg(self.process.pid, signal.SIGCONT)
        yield self
        os.killpg(self.process.pid, signal.SIGSTOP)

    @property
    def cpu_seconds(self) -> float:
        """Of all its threads, by the clock that Linux keeps for each process."""
        return time.clock_gettime(~self.process.pid << 3 | 2)

    def megabytes(self, measure: str) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition(f"{measure}:")[2].split()[0]) / 1024

    @property
    def peak_megabytes(self) -> float:
        return self.megabytes("VmHWM")


@contextmanager
def launch(
    command: list, port: int, core: int, files: dict[str, str] | None = None, **variables: str
) -> Iterator[Running]:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
        for name, text in (files or {}).items():
            Path(folder, name).write_text(text, encoding="utf-8")
        process = subprocess.Popen(
            ["taskset", "-c", str(core), *map(str, command)],
            cwd=folder,
            env=os.environ | variables,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            while not _accepts(port):
                if process.poll() is not None:
                    sys.exit(f"{command[0]} did not start:\n{Path(log.name).read_text()[-2000:]}")
                time.sleep(0.1)
            yield Running(process, port, {"Authorization": f"Bearer {KEY}"})
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _accepts(port: int) -> bool:
    with socket.socket() as attempt:
        return attempt.connect_ex(("127.0.0.1", port)) == 0


def _nginx(core: int, location: str, before: str = ""):
    port = free_port()
    files = {"nginx.conf": _NGINX.format(port=port, location=location, before=before)}
    return launch(["nginx", "-p", ".", "-c", "nginx.conf"], port, core, files)


def static(body: str, content_type: str = "application/json"):
    """An upstream that gives every request the same answer."""
    parts = [body[at : at + 2000] for at in range(0, len(body), 2000)]  # as long as nginx allows
    named = "".join(f"map 1 $p{n} {{ default '{each}'; }}" for n, each in enumerate(parts))
    joined = "".join(f"${{p{n}}}" for n in range(len(parts)))
    return _nginx(LOAD_CORE, f"default_type {content_type}; return 200 '{joined}';", named)


def nginx(upstream: str):
    pool = f"upstream pool {{ server {upstream.split('/')[2]}; keepalive 128; }}"
    keep = 'proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off;'
    return _nginx(PROXY_CORE, f"proxy_pass http://pool; {keep}", pool)


def bare(upstream: str):
    port = free_port()
    return launch(
        [sys.executable, Path(__file__).with_name("bare.py"), port, upstream], port, PROXY_CORE
    )


@contextmanager
def modelvouch(upstream: str, **sections: object) -> Iterator[Running]:
    """With a client key, a rule by length and a real tokenizer, prices, metrics and records."""
    port = free_port()
    endpoint = {"base_url": upstream, "api_key": KEY[::-1], "price": {"input": 2, "output": 8}}
    exact = {"tokenizer": str(download_model()), "max_context": 8000}
    rules = [{"name": "short", "max_context": 2000, "to": "short"}, {"name": "rest", "to": "long"}]
    config = {
        "endpoints": {
            "short": endpoint | {"model": "small"} | exact,
            "long": endpoint | {"model": "large"},
        },
        "gateway": {
            "listen": f"127.0.0.1:{port}",
            "keys": KEY,
            "admin_token": TOKEN,
            "rules": rules,
        },
    }
    for name, section in sections.items():
        config[name] = config.get(name, {}) | section
    files = {"modelvouch.yaml": json.dumps(config)}
    with launch([sys.executable, "-m", "modelvouch", "serve"], port, PROXY_CORE, files) as running:
        running.send("/v1/ping")  # It listens before it is ready.
        yield running


def _installed(requirement: str, name: str) -> Path:
    """A peer's program, in an environment of its own."""
    program = PEERS / name / "bin" / name
    if not program.exists():
        subprocess.run([sys.executable, "-m", "venv", PEERS / name], check=True)
        subprocess.run([program.with_name("pip"), "install", "--quiet", requirement], check=True)
    return program


@contextmanager
def smg(upstream: str) -> Iterator[Running]:
    """With a client key and metrics. It names the model of an upstream that lists none."""
    port = free_port()
    flags = ["--host", "127.0.0.1", "--port", port, "--api-key", KEY, "--log-level", "error"]
    flags += ["--prometheus-host", "127.0.0.1", "--prometheus-port", free_port()]
    flags += ["--worker-urls", upstream.removesuffix("/v1"), "--policy", "round_robin"]
    command = [_installed("smg==1.13.0", "smg"), "launch", *flags]
    with launch(command, port, PROXY_CORE) as running:
        running.model = "unknown"
        hello = {"model": "unknown", "messages": [{"role": "user", "content": "Hi"}]}
        for _ in range(100):  # It takes requests before it has found its upstream.
            with suppress(OSError):
                running.send("/v1/chat/completions", hello)
                break
            time.sleep(0.2)
        yield running


def litellm(upstream: str):
    port, target = free_port(), {"model": "openai/small", "api_base": upstream, "api_key": KEY}
    config = {
        "model_list": [{"model_name": "auto", "litellm_params": target}],
        "general_settings": {"master_key": KEY},
        "litellm_settings": {"telemetry": False},
    }
    flags = ["--config", "config.yaml", "--host", "127.0.0.1", "--port", port]
    return launch(
        [_installed("litellm[proxy]==1.108.22", "litellm"), *flags],
        port,
        PROXY_CORE,
        {"config.yaml": json.dumps(config)},
        LITELLM_LOCAL_MODEL_COST_MAP="True",
        LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
        LITELLM_LOCAL_BLOG_POSTS="True",
        LITELLM_LOG="ERROR",
        LITELLM_MODE="PRODUCTION",
    )
