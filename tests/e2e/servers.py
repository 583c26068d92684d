"""Real nginx, Slurm and Podman, each with settings of its own and on loopback alone."""

import contextlib
import getpass
import http.server
import re
import shutil
import socket
import ssl
import subprocess
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import ROOT, environment_with, kernel, returning, run, wait_until
from prerequisites import require

SOURCES = ["a.cpp", "b.cpp", "c.cpp", "d.cpp"]
ON_SLURM = ("--executor=slurm", "--slurm-cpus=1", "--slurm-memory=3G")


def four_sources(project):
    files = {name: f"int {name[0]}() {{ return 1; }}\n" for name in SOURCES}
    files["a.cpp"] = returning("VALUE", '#include "value.h"')
    files["value.h"] = "#define VALUE 7\n"
    return project.library(kernel("k", "cpu", list(files)), files)


def free_ports(count):
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


def own_certificate(folder):
    """One file with a key and its certificate for 127.0.0.1, which nobody trusts."""
    pem = folder / "company.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    run("openssl", *request.split(), "-keyout", pem, "-out", pem)
    return pem


@contextlib.contextmanager
def web_server(handler, certificate=None):
    """It has an `address` and a `url`, which is HTTPS with a certificate."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        httpd.address = f"127.0.0.1:{httpd.server_port}"
        httpd.url = f"http{'s' * bool(certificate)}://{httpd.address}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            httpd.socket = context.wrap_socket(httpd.socket, server_side=True)
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()


@contextlib.contextmanager
def daemon(*argv, env=None):
    with subprocess.Popen(argv, env=environment_with(env or {})) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.fixture
def machine(make_project, tmp_path):
    """Each name gives the same project, with a store and a local cache of its own."""
    return lambda name: four_sources(make_project(tmp_path / name))


def refusing_large_bodies(status):
    return f'location /{status}/ {{ if ($content_length ~ ".....") {{ return {status}; }} }}'


def location_of_the_manual(folder):
    (text,) = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/scale.md").read_text(), re.DOTALL)
    (folder / "kbuild-readers").write_text("ci:{PLAIN}secret\nfork:{PLAIN}other\n")
    (folder / "kbuild-writers").write_text("ci:{PLAIN}secret\n")
    return text.replace("/etc/nginx", str(folder)).replace("/var/cache", str(folder / "data"))


@pytest.fixture
def nginx(tmp_path):
    """Anyone may use `url`. /basic and /token need credentials; /frozen and /broken refuse.

    /400, /413 and /507 give that answer to a body of 10 kB or more. /kbuild is the manual's.
    """
    require(shutil.which("nginx"), "nginx is installed only on hosts with apt")
    folder = tmp_path / "nginx"
    (folder / "data").mkdir(parents=True)
    (folder / "users").write_text("ci:{PLAIN}secret\n")
    (port,) = free_ports(1)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid pid; user {getpass.getuser()};
        events {{}}
        http {{
          {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
          access_log access.log;
          server {{
            listen 127.0.0.1:{port};
            root data; dav_methods PUT; create_full_put_path on; client_max_body_size 0;
            location /basic/ {{ auth_basic cache; auth_basic_user_file users; }}
            location /token/ {{ if ($http_authorization != "Bearer secret") {{ return 401; }} }}
            {location_of_the_manual(folder)}
            location /frozen/ {{ dav_methods off; }}
            location /broken/ {{ return 503; }}
            {" ".join(map(refusing_large_bodies, (400, 413, 507)))}
          }}
        }}
    """)
    with daemon("nginx", "-p", folder, "-e", "error.log", "-c", "nginx.conf") as process:
        wait_until((folder / "pid").exists, process)
        yield SimpleNamespace(
            url=f"http://127.0.0.1:{port}",
            data=folder / "data",
            requests=lambda: (folder / "access.log").read_text().splitlines(),
            stop=lambda: (process.kill(), process.wait()),
        )


@pytest.fixture(scope="session")
def hostname_shim(build_shim):
    return build_shim("hostname_shim.cpp")


@pytest.fixture
def slurm(hostname_shim):
    """A controller and two nodes of one CPU. Gives the variables with which commands find them."""
    require(shutil.which("slurmstepd"), "Slurm is installed only on hosts with apt")
    stepd = Path(shutil.which("slurmstepd"))
    # Slurm's sockets need a short path.
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder, user, ports = Path(name), getpass.getuser(), free_ports(3)
        nodes = {"one": ports[1], "two": ports[2]}
        settings = f"""
            ClusterName=test
            PluginDir={stepd.parents[1]}/slurm-plugins
            PlugStackConfig={folder}/none
            SlurmctldHost=localhost(127.0.0.1)
            SlurmctldPort={ports[0]}
            SlurmUser={user}
            SlurmdUser={user}
            CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
            AuthType=auth/none
            CredType=cred/none
            MpiDefault=none
            MailProg=/bin/true
            ProctrackType=proctrack/linuxproc
            TaskPlugin=task/none
            SelectType=select/cons_tres
            SelectTypeParameters=CR_CPU_Memory
            SchedulerParameters=batch_sched_delay=0,sched_interval=1
            SlurmdParameters=config_overrides
            MaxArraySize=4
            StateSaveLocation={folder}/state
            SlurmdSpoolDir={folder}/%n
            SlurmctldPidFile={folder}/controller.pid
            SlurmdPidFile={folder}/%n.pid
        """
        for node, port in nodes.items():
            (folder / node).mkdir()
            settings += f"NodeName={node} NodeHostname=localhost NodeAddr=127.0.0.1 Port={port} "
            settings += "CPUs=1 RealMemory=8000\n"
        settings += "PartitionName=main Nodes=ALL Default=YES\n"
        settings += "PartitionName=later Nodes=ALL State=DOWN\n"
        (folder / "slurm.conf").write_text(settings)
        env = {"SLURM_CONF": folder / "slurm.conf"}
        # They take commands from anyone, so none may outlive a killed test.
        on_loopback = ("setpriv", "--pdeathsig=KILL", "env", f"LD_PRELOAD={hostname_shim}")
        commands = [["slurmctld"], *(["slurmd", "-N", node, "-d", stepd] for node in nodes)]
        daemons = [
            stack.enter_context(daemon(*on_loopback, shutil.which(name), "-D", *rest, env=env))
            for name, *rest in commands
        ]

        def idle_nodes():
            argv = ["sinfo", "--noheader", "--Node", "--partition=main", "--format=%T"]
            listing = subprocess.run(argv, env=environment_with(env), capture_output=True)
            return listing.stdout.split().count(b"idle")

        wait_until(lambda: idle_nodes() == 2, *daemons)
        sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
        listening = {fields[1] for fields in sockets if fields[3] == "0A"}
        assert {f"0100007F:{port:04X}" for port in ports} <= listening
        yield env
        run("scancel", "--user", user, env=env)
        for process in daemons:
            process.kill()


@pytest.fixture
def podman():
    """The variables that give Podman a store of its own, and this host's limits."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "storage.conf").write_text(
            f'[storage]\ndriver = "vfs"\ngraphroot = "{name}/root"\nrunroot = "{name}/run"\n'
        )
        (folder / "containers.conf").write_text(f"""
            [containers]
            default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
            [engine]
            runtime = "runc"
            conmon_path = ["{shutil.which("conmon")}"]
            cgroup_manager = "cgroupfs"
            events_logger = "none"
            lock_type = "file"
            tmp_dir = "{name}/tmp"
            [engine.runtimes]
            runc = ["{shutil.which("runc")}"]
        """)
        (folder / ".config/containers").mkdir(parents=True)
        (folder / ".config/containers/policy.json").write_text(
            '{"default": [{"type": "insecureAcceptAnything"}]}'
        )
        yield {
            "HOME": folder,
            "CONTAINERS_CONF": folder / "containers.conf",
            "CONTAINERS_STORAGE_CONF": folder / "storage.conf",
        }
