"""Stand-ins on loopback for what a release talks to: GitHub, GitLab, their Pages, and PyPI.

They follow the providers' documented APIs, as far as the workflows use them. A job's token is the
list of its permissions, and its OIDC token is its audience and its environment.
"""

import base64
import email
import ssl
import threading
from urllib.parse import quote

from harness import run
from hub_server import Reply, Server, refusal

GITHUB, GITLAB = "/repos/org/demo", "/api/v4/projects/1"
JOB_TOKEN = "job-token"


class StandIn:
    def __init__(self):
        self.lock, self.requests = threading.Lock(), []
        self.broken = None  # The next request whose path has this text gets a 502.

    def intercept(self, request):
        if self.broken and self.broken in request.path:
            self.broken = None
            return refusal(502, "injected")
        return request.route()


class Forge(StandIn):
    """`releases` has each tag's files or links, and `site` the files that Pages serves."""

    def __init__(self, repository):
        super().__init__()
        self.repository = repository
        self.releases, self.prereleases, self.packages, self.site = {}, set(), {}, {}
        self.is_site_private = False
        self.pages = {"build_type": "legacy", "source": {"branch": "gh-pages", "path": "/"}}
        routes = [
            ("GET", GITHUB + "/releases", self.github_list),
            ("GET", GITHUB + "/releases/tags/(.+)", self.github_release),
            ("POST", "/uploads/([^/]+)", self.github_upload),
            ("GET", "/(?:assets|download)/([^/]+)/([^/]+)", self.github_download),
            ("DELETE", "/assets/([^/]+)/([^/]+)", self.delete),
            ("GET", GITHUB + "/pages", self.github_pages),
            ("POST", GITHUB + "/pages/builds", self.build_pages),
            ("GET", "/oidc/([^/]*)", self.oidc_token),
            ("GET", GITLAB + "/releases", self.gitlab_list),
            ("POST", GITLAB + "/releases", self.gitlab_create),
            ("GET", GITLAB + "/releases/([^/]+)", self.gitlab_release),
            ("POST", GITLAB + "/releases/([^/]+)/assets/links", self.gitlab_link),
            ("DELETE", GITLAB + "/releases/([^/]+)/assets/links/([^/]+)", self.delete),
            ("PUT", GITLAB + "/packages/generic/([^/]+/[^/]+/[^/]+)", self.gitlab_upload),
            ("GET", GITLAB + "/packages/generic/(.+)", self.gitlab_download),
            ("GET", "/storage/(.+)", self.stored),
            ("GET", "/site/(.*)", self.page),
            ("GET", "/users/sign_in", lambda _: Reply(200, b"Sign in")),
        ]
        self.server = Server(self, routes)
        self.url = self.server.url

    def require(self, request, permission):
        granted = request.headers.get("Authorization", "").split()
        if permission not in granted and request.headers.get("JOB-TOKEN") != JOB_TOKEN:
            raise refusal(403, f"it takes {permission}")

    def listed(self, request, describe):
        """Newest first, and two to a page whatever was asked."""
        start = 2 * (int(request.query.get("page", 1)) - 1)
        tags = list(reversed(self.releases))[start : start + 2]
        return Reply(200, [describe(request, tag).body for tag in tags])

    def delete(self, request, tag, name):
        self.require(request, "contents:write")
        del self.releases[tag][name]
        return Reply(204)

    def stored(self, request, key):
        if "Authorization" in request.headers or "JOB-TOKEN" in request.headers:
            raise refusal(400, "a token reached the storage server")
        return Reply(200, self.packages[key], {"Content-Type": "application/octet-stream"})

    def redirect(self, key):
        return Reply(302, b"", {"Location": f"{self.url}/storage/{quote(key)}"})

    def page(self, _, path):
        if self.is_site_private:
            return Reply(302, b"", {"Location": f"{self.url}/users/sign_in"})
        content = self.site.get(path + "index.html" * (path == "" or path.endswith("/")))
        if content is None:
            raise refusal(404, "no such page")
        return Reply(200, content, {"Content-Type": "text/html"})

    def github_list(self, request):
        return self.listed(request, self.github_release)

    def github_release(self, _, tag):
        place = quote(tag, safe="")
        assets = [
            {
                "name": name,
                "state": "uploaded",
                "url": f"{self.url}/assets/{place}/{quote(name)}",
                "browser_download_url": f"{self.url}/download/{place}/{quote(name)}",
            }
            for name in self.releases[tag]
        ]
        upload = f"{self.url}/uploads/{place}{{?name,label}}"
        facts = {"tag_name": tag, "prerelease": tag in self.prereleases}
        return Reply(200, {**facts, "assets": assets, "upload_url": upload})

    def github_upload(self, request, tag):
        self.require(request, "contents:write")
        name = request.query["name"]
        if name in self.releases[tag]:
            raise refusal(422, "already_exists")
        self.releases[tag][name] = f"{tag}/{name}"
        self.packages[f"{tag}/{name}"] = b"".join(request.chunks())
        return Reply(201, {})

    def github_download(self, request, tag, name):
        if "/assets/" in request.path and request.headers["Accept"] != "application/octet-stream":
            return Reply(200, {"name": name})
        return self.redirect(self.releases[tag][name])

    def github_pages(self, *_):
        if not self.pages:
            raise refusal(404, "Not Found")
        return Reply(200, {**self.pages, "html_url": f"{self.url}/site/"})

    def build_pages(self, request):
        self.require(request, "pages:write")

        def git(*arguments):
            return run("git", *arguments, cwd=self.repository).stdout

        paths = git("ls-tree", "-r", "--name-only", "gh-pages").splitlines()
        self.site = {path: git("show", f"gh-pages:{path}").encode() for path in paths}
        return Reply(201, {})

    def oidc_token(self, request, environment):
        self.require(request, "id-token:write")
        return Reply(200, {"value": oidc_token(request.query["audience"], environment)})

    def gitlab_list(self, request):
        return self.listed(request, self.gitlab_release)

    def gitlab_create(self, request):
        self.require(request, "api")
        tag = request.json()["tag_name"]
        self.releases[tag] = {}
        return self.gitlab_release(request, tag)

    def gitlab_release(self, _, tag):
        if tag not in self.releases:
            raise refusal(404, "Not Found")
        links = [{"id": quote(x), "name": x, "url": url} for x, url in self.releases[tag].items()]
        return Reply(200, {"tag_name": tag, "assets": {"links": links}})

    def gitlab_link(self, request, tag):
        self.require(request, "api")
        link = request.json()
        if link["name"] in self.releases[tag]:
            raise refusal(400, "name has already been taken")
        self.releases[tag][link["name"]] = link["url"]
        return Reply(201, {})

    def gitlab_upload(self, request, key):
        self.require(request, "api")
        self.packages[key] = b"".join(request.chunks())
        return Reply(201, {})

    def gitlab_download(self, _, key):
        return self.redirect(key)


def oidc_token(audience, environment):
    return f"{audience}.{environment}"


class PyPI(StandIn):
    """It trusts the environment kbuild-demo. The exchange of tokens is always over TLS."""

    def __init__(self, folder):
        super().__init__()
        self.files = {}
        key, certificate = folder / "pypi.key", folder / "pypi.pem"
        request = "req -x509 -newkey ed25519 -nodes -subj /CN=test"
        request += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        run("openssl", *request.split(), "-keyout", key, "-out", certificate)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        routes = [
            ("GET", "/_/oidc/audience", lambda _: Reply(200, {"audience": "pypi"})),
            ("POST", "/_/oidc/mint-token", self.mint),
            ("POST", "/_/oidc/burn-token", lambda _: Reply(202, {})),
            ("POST", "/legacy/", self.upload),
        ]
        self.server = Server(self, routes, tls)
        self.env = {"UV_PUBLISH_URL": self.server.url + "/legacy/", "SSL_CERT_FILE": certificate}

    def mint(self, request):
        if request.json()["token"] != oidc_token("pypi", "kbuild-demo"):
            raise refusal(422, "invalid-publisher")
        return Reply(200, {"token": "pypi-minted"})

    def upload(self, request):
        login = base64.b64encode(b"__token__:pypi-minted").decode()
        if request.headers["Authorization"] != f"Basic {login}":
            raise refusal(403, "wrong token")
        head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
        for part in email.message_from_bytes(head + b"".join(request.chunks())).walk():
            if part.get_filename():
                self.files[part.get_filename()] = part.get_payload(decode=True)
        return Reply()
