"""A real MinIO on loopback, and curl as a second client of it."""

import contextlib
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import run, wait_until
from servers import daemon, free_ports

KEY_ID, SECRET = "AKIATHEOWNER", "the/owner's+secret"
# Not the default, so that a request that ignores the region fails.
REGION = "eu-test-1"


class Minio:
    """`env` holds all the AWS variables that kbuild is to see."""

    def __init__(self, process, url, certificate):
        self.process, self.url = process, url
        self.env = {
            **dict.fromkeys(name for name in os.environ if name.startswith("AWS_")),
            "AWS_ENDPOINT_URL_S3": url,
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": REGION,
            "AWS_CONFIG_FILE": os.devnull,
            "no_proxy": "127.0.0.1,localhost",
        }
        self.curl = ["curl", "--disable", "--silent", "--fail-with-body", "--noproxy", "*"]
        self.curl += ["--cacert", certificate] if certificate else []

    def is_ready(self):
        argv = [*self.curl, f"{self.url}/minio/health/cluster"]
        return subprocess.run(argv, capture_output=True).returncode == 0

    def request(self, method, path, body=None, service="s3"):
        argv = [*self.curl, "--request", method, "--aws-sigv4", f"aws:amz:{REGION}:{service}"]
        argv += ["--user", f"{KEY_ID}:{SECRET}", f"{self.url}/{path}"]
        return run(*argv, *([] if body is None else ["--data-binary", body])).stdout

    def new_bucket(self):
        name = f"b{os.urandom(6).hex()}"
        self.request("PUT", name)
        return name

    def keys(self, bucket):
        return re.findall("<Key>(.*?)</Key>", self.request("GET", f"{bucket}?list-type=2"))

    def session(self, *actions):
        """The variables of temporary keys that may do only these things to objects."""
        statement = {"Effect": "Allow", "Action": actions, "Resource": "arn:aws:s3:::*"}
        policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
        form = f"Action=AssumeRole&Version=2011-06-15&Policy={policy}"
        answer = self.request("POST", "", form, "sts")
        fields = {
            "AWS_ACCESS_KEY_ID": "AccessKeyId",
            "AWS_SECRET_ACCESS_KEY": "SecretAccessKey",
            "AWS_SESSION_TOKEN": "SessionToken",
        }
        return {name: re.search(f"<{tag}>(.*?)<", answer)[1] for name, tag in fields.items()}

    def stop(self):
        self.process.kill()
        self.process.wait()


@contextlib.contextmanager
def running_minio(folder: Path, certificate=None):
    """`certificate` is a file with a key and its certificate, for HTTPS."""
    (port,) = free_ports(1)
    (folder / "certs").mkdir(parents=True)
    if certificate:
        for name in ("public.crt", "private.key"):
            kind = "CERTIFICATE" if name.endswith("crt") else "PRIVATE KEY"
            block = re.search(f"-----BEGIN {kind}.*END {kind}-----", certificate.read_text(), re.S)
            (folder / "certs" / name).write_text(block[0])
    env = {
        **dict.fromkeys(name for name in os.environ if name.startswith("MINIO_")),
        "HOME": folder,
        "MINIO_ROOT_USER": KEY_ID,
        "MINIO_ROOT_PASSWORD": SECRET,
        "MINIO_SITE_REGION": REGION,
        "MINIO_DOMAIN": "localhost",
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    argv = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}"]
    with daemon(*argv, "--certs-dir", folder / "certs", folder / "data", env=env) as process:
        server = Minio(process, f"http{'s' * bool(certificate)}://127.0.0.1:{port}", certificate)
        wait_until(server.is_ready, process)
        yield server
        server.stop()


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with running_minio(tmp_path_factory.mktemp("minio")) as server:
        yield server
