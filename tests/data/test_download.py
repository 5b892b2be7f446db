"""The download, against a local server that answers as the hub does."""

import hashlib
import io
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest

from richcld_jax.data.reading import read_episodes
from richcld_jax.errors import InputError

# The hub keeps the data one folder down, where V-D4RL's users and torchrl fetch it from.
FOLDER = "vd4rl/main/walker_walk/medium/64px"


def episode(steps):
    file, rows = io.BytesIO(), steps + 1
    np.savez(file, image=np.zeros((rows, 64, 64, 3), np.uint8), action=np.full((rows, 6), 0.5), reward=np.ones(rows))
    return file.getvalue()


FILES = {f"{FOLDER}/{name}.npz": episode(steps) for name, steps in (("a", 2), ("b", 3), ("c", 4))}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.answer()

    def do_GET(self):
        self.wfile.write(self.answer())

    def answer(self):
        path = unquote(urlsplit(self.path).path)
        name, body = path.partition("/resolve/main/")[2], None
        if path == f"/api/datasets/conglu/vd4rl/tree/main/{FOLDER}":
            body = json.dumps([listing(name, content) for name, content in FILES.items()]).encode()
        elif name in FILES:
            self.server.fetched += [name[-5]] * (self.command == "GET")
            body = FILES[name][::-1] if name == self.server.spoiled else FILES[name]
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Length", str(len(body or b"")))
        self.send_header("ETag", f'"{hashlib.sha256(FILES.get(name, b"")).hexdigest()}"')
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()
        return body or b""

    def log_message(self, *_):
        pass


def listing(name, content):
    """The first file is kept in git, and the others in large file storage."""
    entry = {"type": "file", "path": name, "size": len(content)}
    entry["oid"] = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
    large = {"size": len(content), "oid": hashlib.sha256(content).hexdigest(), "pointerSize": 130}
    return entry if name.endswith("a.npz") else entry | {"lfs": large}


def test_a_damaged_download_is_refused_and_then_completed(tmp_path):
    pytest.importorskip("huggingface_hub")
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.fetched, server.spoiled = [], f"{FOLDER}/b.npz"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        local = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        local |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path / "home")}
        local |= {"no_proxy": "127.0.0.1", "HF_HUB_DISABLE_TELEMETRY": "1"}

        def download(*flags):
            command = [sys.executable, "-m", "richcld_jax", "download", "--pixels=64", f"--out={tmp_path}/data", *flags]
            return subprocess.run(command, env=local, capture_output=True, text=True)

        assert "b.npz arrived damaged" in download("--task=walker-walk").stderr
        with pytest.raises(InputError, match="not finished"):
            read_episodes(tmp_path / "data")
        server.spoiled = None
        assert json.loads(download("--task=walker-walk").stdout)["transitions"] == 9
        assert server.fetched == ["a", "b", "b", "c"]

        (tmp_path / "data/c.npz").write_bytes(b"mine")
        assert "differs from the hub's" in download("--task=walker-walk").stderr
        assert (tmp_path / "data/c.npz").read_bytes() == b"mine"
        server.shutdown()
