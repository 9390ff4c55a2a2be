"""As much of the Hugging Face Hub as downloading a dataset needs, on loopback."""

import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_stand_in"


@dataclass
class Repo:
    files: dict
    gated: bool = False
    pinned: str = ""

    @property
    def commit(self):
        return self.pinned or hashlib.sha1(repr(self.files).encode()).hexdigest()


@dataclass
class StandInHub:
    repos: dict = field(default_factory=dict)
    downloads: list = field(default_factory=list)
    down: bool = False

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.hub = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content_Length": len(body)}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_GET(self):
        hub, path = self.server.hub, unquote(urlsplit(self.path).path)
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        match = re.fullmatch(r"(/api)?/datasets/([^/]+/[^/]+)(?:/([\w-]+)/([^/]+)/?(.*))?", path)
        if hub.down:
            return self.reply(503)
        if not match or match[2] not in hub.repos:
            return self.reply(404, X_Error_Code="RepoNotFound")
        is_api, name, action, revision, file = match.groups()
        repo = hub.repos[name]
        if revision not in (None, "main", repo.commit):
            return self.reply(404, X_Error_Code="RevisionNotFound")
        if action in ("tree", "paths-info"):
            entries = [
                {"type": "file", "path": path, "size": len(data), "oid": _etag(data)}
                for path, data in repo.files.items()
            ]
            if file:
                return self.reply(404, X_Error_Code="EntryNotFound")
            return self.reply(200, entries)
        if is_api:
            siblings = [{"rfilename": path} for path in repo.files]
            return self.reply(200, {"id": name, "sha": repo.commit, "siblings": siblings})
        if (
            repo.gated
            and file != "README.md"
            and self.headers["Authorization"] != f"Bearer {TOKEN}"
        ):
            return self.reply(401, X_Error_Code="GatedRepo")
        if file not in repo.files:
            return self.reply(404, X_Error_Code="EntryNotFound", X_Repo_Commit=repo.commit)
        if self.command == "GET":
            hub.downloads.append(file)
        data = repo.files[file]
        if part := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            return self.reply(206, data[int(part[1]) : int(part[2]) + 1])
        return self.reply(200, data, X_Repo_Commit=repo.commit, ETag=f'"{_etag(data)}"')

    do_HEAD = do_POST = do_GET


def _etag(data):
    return hashlib.sha1(data).hexdigest()
