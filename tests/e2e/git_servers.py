"""git's own HTTP back end behind a password, and a real sshd, each on loopback."""

import base64
import contextlib
import http.server
import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

from harness import BWRAP, run, wait_until
from servers import daemon, free_ports, web_server

USER, PASSWORD = "alice", "hunter2-sesame"


@contextlib.contextmanager
def git_over_http(folder, certificate=None):
    """Serves the repositories in `folder`. Answers with each status in `faults` first."""
    wanted = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            httpd.requests.append(self.path)
            if httpd.faults:
                return self.answer(httpd.faults.pop(0), [])
            if self.headers.get("Authorization") != wanted:
                return self.answer(401, [("WWW-Authenticate", 'Basic realm="git"')])
            path, _, query = self.path.partition("?")
            variables = {
                "PATH": os.environ["PATH"],
                "GIT_PROJECT_ROOT": str(folder),
                "GIT_HTTP_EXPORT_ALL": "1",
                "GIT_PROTOCOL": "" if httpd.is_old else self.headers.get("Git-Protocol", ""),
                "REQUEST_METHOD": self.command,
                "PATH_INFO": path,
                "QUERY_STRING": query,
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
                "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            }
            argv = ["git", "http-backend"]
            output = subprocess.run(argv, env=variables, input=body, capture_output=True).stdout
            head, _, content = output.partition(b"\r\n\r\n")
            headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
            httpd.sent += len(content)
            self.answer(int(headers.pop("Status", "200")[:3]), headers.items(), content)

        def do_POST(self):
            self.do_GET()

        def answer(self, status, headers, content=b""):
            self.send_response(status)
            for name, value in [*headers, ("Content-Length", len(content))]:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with web_server(Handler, certificate) as httpd:
        httpd.requests, httpd.faults, httpd.sent, httpd.is_old = [], [], 0, False
        yield httpd


@contextlib.contextmanager
def sshd(folder):
    """Lets the user git in with one key. `config` is a client's, which calls the server forge."""
    folder.mkdir()
    for name in ("host", "user"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name)
    (port,) = free_ports(1)
    (folder / "sshd_config").write_text(f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {folder}/host
        AuthorizedKeysFile {folder}/user.pub
        PidFile {folder}/pid
        AuthenticationMethods publickey
        StrictModes no
        SetEnv PATH={Path(shutil.which("git")).parent}
    """)
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "ssh_config").write_text(f"""
        Host forge
          HostName 127.0.0.1
          Port {port}
        Host *
          IdentityFile {folder}/user
          IdentitiesOnly yes
          IdentityAgent none
          UserKnownHostsFile {folder}/known_hosts
          GlobalKnownHostsFile none
    """)
    # As root, sshd would want an account and a folder of its own on the host.
    (folder / "passwd").write_text(f"git:*:1000:1000::{folder.parent}:/bin/sh\n")
    as_git = [BWRAP, "--dev-bind", "/", "/", "--die-with-parent", "--unshare-user"]
    as_git += ["--uid", "1000", "--gid", "1000", "--ro-bind", folder / "passwd", "/etc/passwd"]
    server = [shutil.which("sshd"), "-D", "-f", folder / "sshd_config", "-E", folder / "log"]
    with daemon(*as_git, *server) as process:
        wait_until((folder / "pid").exists, process)
        yield SimpleNamespace(port=port, folder=folder, config=folder / "ssh_config")
