"""Written by `kbuild ci`. Attaches a release's wheels, and makes pip's indexes of all releases.

Each release holds its own index pages, in one file beside its wheels. The site is made anew from
those, so no release and no kernel can drop another's wheels.
"""

import html
import json
import os
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import quote, unquote
from urllib.request import Request, urlopen

INDEX_FILE = "kbuild-index.json"
INDEX_FORMAT = 1
SITE_FOLDER = "wheels"
SITE_MARK = '<meta name="generator" content="kbuild">'
WHEEL_LINK = re.compile(r'<a href="\.\./\.\./\.\./wheels/([^"#]+)(#.*\n)')
CONSENT = "KBUILD_CI_REPLACE_PAGES"
TIMEOUT = 300


class Error(Exception):
    pass


@dataclass
class Asset:
    url: str  # For users.
    content: str  # For this job's token.
    entry: str  # What a DELETE takes off the release.
    is_whole: bool = True  # An upload that broke off may leave an entry.


class Provider(ABC):
    def __init__(self, api: str, login: tuple[str, str]) -> None:
        self.api, self.login = api, login

    def send(self, method: str, url: str, body: Any = None, accept: str = "*/*") -> bytes:
        request = Request(url, method=method, headers={"Accept": accept})
        # A download goes on to a storage server, which must not see the token.
        request.add_unredirected_header(*self.login)
        if isinstance(body, Path):
            request.data = body.open("rb")
            request.add_header("Content-Type", "application/octet-stream")
            request.add_header("Content-Length", str(body.stat().st_size))
        elif body is not None:
            request.data = json.dumps(body).encode()
            request.add_header("Content-Type", "application/json")
        with urlopen(request, timeout=TIMEOUT) as response:
            return bytes(response.read())

    def find(self, path: str) -> Any:
        """None if there is no such thing."""
        try:
            return json.loads(self.send("GET", self.api + path))
        except HTTPError as error:
            if error.code == 404:
                return None
            raise

    def releases(self) -> Iterator[Any]:
        for page in count(1):
            found = json.loads(self.send("GET", f"{self.api}/releases?per_page=100&page={page}"))
            if not found:
                return
            yield from (x for x in found if not (x.get("draft") or x.get("prerelease")))

    def read(self, asset: Asset) -> Any:
        return json.loads(self.send("GET", asset.content, accept="application/octet-stream"))

    @abstractmethod
    def open_release(self, tag: str) -> Any: ...

    @abstractmethod
    def assets(self, release: Any) -> dict[str, Asset]: ...

    @abstractmethod
    def add(self, release: Any, file: Path) -> None: ...


class GitHub(Provider):
    def __init__(self) -> None:
        api = f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}"
        super().__init__(api, ("Authorization", f"Bearer {os.environ['GH_TOKEN']}"))

    def open_release(self, tag: str) -> Any:
        release = self.find(f"/releases/tags/{quote(tag, safe='')}")
        if release is None:
            raise Error(f"The release {tag} is gone")
        if release.get("immutable"):
            raise Error(
                f"The release {tag} is immutable, so it takes no wheels. They are in this run's"
                " artifact `package`. To have them attached, turn off release immutability"
            )
        return release

    def assets(self, release: Any) -> dict[str, Asset]:
        return {
            x["name"]: Asset(
                x["browser_download_url"], x["url"], x["url"], x["state"] == "uploaded"
            )
            for x in release["assets"]
        }

    def add(self, release: Any, file: Path) -> None:
        url = release["upload_url"].partition("{")[0]
        self.send("POST", f"{url}?name={quote(file.name)}", file)

    def build_pages(self) -> None:
        """A push with the job's token need not start a build."""
        site = self.find("/pages") or {}
        source = {"branch": "gh-pages", "path": "/"}
        if site.get("build_type") == "workflow" or site.get("source") != source:
            raise Error(
                "The indexes are on the branch gh-pages, but GitHub Pages does not serve it. Choose"
                " that branch under Settings > Pages, or run kbuild ci --no-pages --overwrite"
            )
        self.send("POST", f"{self.api}/pages/builds")
        print(f"The install commands are at {site['html_url'].rstrip('/')}/{SITE_FOLDER}/")


class GitLab(Provider):
    """A release has only links. Their files are generic packages."""

    def __init__(self) -> None:
        api = f"{os.environ['CI_API_V4_URL']}/projects/{os.environ['CI_PROJECT_ID']}"
        super().__init__(api, ("JOB-TOKEN", os.environ["CI_JOB_TOKEN"]))
        self.packages = f"{api}/packages/generic/"

    def open_release(self, tag: str) -> Any:
        return self.find(f"/releases/{quote(tag, safe='')}") or json.loads(
            self.send("POST", f"{self.api}/releases", {"tag_name": tag})
        )

    def links(self, release: Any) -> str:
        return f"{self.api}/releases/{quote(release['tag_name'], safe='')}/assets/links"

    def assets(self, release: Any) -> dict[str, Asset]:
        # A link may lead anywhere, and the token is only for this project.
        return {
            x["name"]: Asset(x["url"], x["url"], f"{self.links(release)}/{x['id']}")
            for x in release["assets"]["links"]
            if x["url"].startswith(self.packages)
        }

    def add(self, release: Any, file: Path) -> None:
        url = f"{self.packages}wheels/{release['tag_name'].replace('/', '_')}/{quote(file.name)}"
        self.send("PUT", url, file)
        link = {"name": file.name, "url": url, "link_type": "package"}
        self.send("POST", self.links(release), link)


def attach(provider: Provider, tag: str, version: str, package: Path) -> None:
    pages = {
        str(page.relative_to(package.parent.parent)): page.read_text("utf-8")
        for page in sorted(package.glob("index/**/*.html"))
    }
    index = {"format": INDEX_FORMAT, "version": version, "pages": pages}
    release = provider.open_release(tag)
    assets = provider.assets(release)
    # The index comes last, so a release that has it is complete. It holds each wheel's hash.
    if INDEX_FILE in assets and assets[INDEX_FILE].is_whole:
        if provider.read(assets[INDEX_FILE]) != index:
            raise Error(f"The release {tag} has other wheels already. Release a new version")
        print(f"The release {tag} has its wheels already")
        return
    (package / INDEX_FILE).write_text(json.dumps(index))
    for file in [*sorted(package.glob("wheels/*.whl")), package / INDEX_FILE]:
        if file.name in assets:
            provider.send("DELETE", assets[file.name].entry)
        provider.add(release, file)
        print(f"Attached {file.name}")


def rank(version: str) -> tuple[list[int], int]:
    numbers, _, post = version.partition(".post")
    return [int(x) for x in re.sub(r"(\.0)+$", "", numbers).split(".")], int(post or -1)


def released_indexes(provider: Provider) -> list[tuple[Any, dict[str, Asset]]]:
    """Each with its release's files, from the lowest version to the highest."""
    found = []
    for release in provider.releases():
        assets = provider.assets(release)
        if INDEX_FILE in assets and assets[INDEX_FILE].is_whole:
            index = provider.read(assets[INDEX_FILE])
            if index["format"] != INDEX_FORMAT:
                raise Error(f"A newer kbuild released {release['tag_name']}. Run its kbuild ci")
            found.append((index, assets))
    return sorted(found, key=lambda x: rank(x[0]["version"]))


def list_page(paths: list[str], prefix: str = "") -> str:
    links = "".join(
        f'<li><a href="{prefix}{quote(x)}/index/index.html">{html.escape(x)}</a></li>\n'
        for x in paths
    )
    return f"<!DOCTYPE html>\n{SITE_MARK}\n<title>Wheels</title>\n<ul>\n{links}</ul>\n"


def write_indexes(provider: Provider, site: Path) -> list[str]:
    """Gives the packages' folders, such as demo/v1."""
    pages: dict[str, str] = {}
    links: dict[str, dict[str, str]] = {}
    for index, assets in released_indexes(provider):
        for path, text in index["pages"].items():
            if not re.fullmatch(r"(\w[\w.-]*/){3,}index\.html", path):
                raise Error(f"{INDEX_FILE} of version {index['version']} has the path {path}")
            # The highest version gives the page, and every version its links.
            pages[path] = WHEEL_LINK.sub("", text)
            for encoded, rest in WHEEL_LINK.findall(text):
                if asset := assets.get(unquote(encoded)):
                    link = f'<a href="{html.escape(asset.url)}{rest}'
                    links.setdefault(path, {})[encoded] = link
    packages = sorted({"/".join(path.split("/")[:2]) for path in pages})
    pages["index.html"] = list_page(packages)
    for path, text in pages.items():
        file = site / SITE_FOLDER / path
        file.parent.mkdir(parents=True, exist_ok=True)
        lines = "".join(links.get(path, {}).values())
        file.write_text(text.replace("</body>", lines + "</body>"), "utf-8")
    return packages


def front_page(url: str) -> bytes | None:
    """None if there is no site, but also if it is private or has no front page."""
    try:
        with urlopen(url + "/", timeout=TIMEOUT) as response:
            # A page to sign in stands elsewhere.
            return bytes(response.read()) if response.url.startswith(url + "/") else None
    except URLError:
        return None


def write_pages(provider: Provider, site: Path) -> None:
    """Writes a whole site, which takes the place of the project's GitLab Pages."""
    url = os.environ.get("CI_PAGES_URL", "").rstrip("/")
    remedy = "run kbuild ci --no-pages --overwrite"
    if not url:
        raise Error(f"This GitLab has no Pages, so {remedy}")
    page = front_page(url)
    if page is not None and SITE_MARK.encode() not in page:
        raise Error(f"{url} is another site, so {remedy}")
    # A job's token cannot ask the API for the project's Pages.
    if page is None and os.environ.get(CONSENT) != "true":
        raise Error(
            "The wheels are attached. Their indexes would replace this project's Pages, and a job"
            " cannot tell whether there is a site. If Deploy > Pages shows none, or only these"
            f" indexes, set the CI/CD variable {CONSENT} to true and run this job again."
            f" Otherwise {remedy}"
        )
    packages = write_indexes(provider, site)
    (site / "index.html").write_text(list_page(packages, SITE_FOLDER + "/"))
    print(f"The install commands are at {url}/{SITE_FOLDER}/")


def main(name: str, command: str, *arguments: str) -> None:
    provider = GitHub() if name == "github" else GitLab()
    if command == "attach":
        tag, version, package = arguments
        attach(provider, tag, version, Path(package))
    elif command == "write-indexes":
        write_indexes(provider, Path(arguments[0]))
    elif command == "write-pages":
        write_pages(provider, Path(arguments[0]))
    else:
        GitHub().build_pages()


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except HTTPError as error:
        # The query of a download's address holds a signature.
        address = error.url.partition("?")[0]
        sys.exit(f"error: {address} answered {error.code}: {error.read(500)!r}")
    except (Error, URLError) as error:
        sys.exit(f"error: {error}")
