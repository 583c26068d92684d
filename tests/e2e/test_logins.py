"""A login goes only to the host that the user named for it."""

import pytest
from harness import (
    run,
)
from leaks import FETCH, archive_at, recorder, repository_at
from test_downloads import needing_a_package


@pytest.fixture
def certificate(user, tmp_path):
    pem = tmp_path / "company.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=x"
    request += " -addext subjectAltName=IP:127.0.0.1,DNS:localhost"
    run("openssl", *request.split(), "-keyout", pem, "-out", pem)
    user.env["SSL_CERT_FILE"] = pem
    return pem


def logins(user, secrets, server, table, **options):
    """Which secrets a fetch of this dependency, which no server has, brings to `server`."""
    server.received.clear()
    user.write({"kbuild.toml": table}).fail(*FETCH, **options)
    return secrets.found_in(b"".join(server.received))


@pytest.mark.parametrize("table", [archive_at, repository_at])
def test_a_login_of_netrc_goes_only_to_its_host_and_over_https(user, secrets, certificate, table):
    netrc = f'# default\nmachine localhost\n  login me\n  password "{secrets["named"]} #"\n'
    netrc += f"macdef init\nmachine 127.0.0.1 login me password {secrets['macro']}\n\n"
    user.home.write({".netrc": netrc + f"default login me password {secrets['default']}\n"})
    with recorder(certificate) as secure, recorder(certificate) as front, recorder() as plain:
        secure.wants_login = plain.wants_login = True
        named, exposed = (x.url.replace("127.0.0.1", "localhost") for x in (secure, plain))
        assert logins(user, secrets, secure, table(named)) == {"named"}
        assert logins(user, secrets, secure, table(secure.url)) == set() and secure.received
        for url in (exposed, exposed.replace("://", "://me@")):
            assert logins(user, secrets, plain, table(url)) == set() and plain.received

        front.moved_to = named
        assert logins(user, secrets, secure, table(front.url)) == {"named"}
        for server, front.moved_to in ((secure, secure.url), (plain, exposed)):
            url = front.url.replace("127.0.0.1", "localhost")
            assert logins(user, secrets, server, table(url)) == set() and front.received

        # Here the user chooses plain HTTP.
        user.home.write({".gitconfig": f'[url "{exposed}"]\ninsteadOf = {secure.url}\n'})
        env = {"KBUILD_MIRROR": exposed if table is archive_at else None}
        assert logins(user, secrets, plain, table(secure.url), env=env) == {"named"}


def test_git_s_settings_for_any_server_are_not_for_one_that_a_project_names(
    user, secrets, certificate
):
    def helper(place):
        return f'helper = "!echo username=me; echo password={secrets[place]}; :"\n'

    header = f"extraHeader = Private-Token: {secrets['header']}\n"
    askpass = (
        user.home.write({"askpass": f"#!/bin/sh\necho {secrets['askpass']}\n"}).path / "askpass"
    )
    askpass.chmod(0o755)
    user.env["GIT_ASKPASS"] = askpass
    with recorder(certificate) as secure, recorder() as plain:
        secure.wants_login = plain.wants_login = True
        user.home.write({".gitconfig": f"[http]\n{header}[credential]\n{helper('helper')}"})
        for url in (secure.url.replace("://", "://me@"), secure.url):
            assert logins(user, secrets, secure, repository_at(url)) == set() and secure.received
        assert "credential.https://HOST.username" in user.fail(*FETCH)
        assert logins(user, secrets, plain, repository_at(plain.url)) == set()
        assert "over plain HTTP" in user.fail(*FETCH)

        settings = f'[credential]\n{helper("helper")}[credential "{plain.url}"]\n{helper("own")}'
        user.home.write({".gitconfig": f'{settings}[http "{plain.url}"]\n{header}'})
        assert logins(user, secrets, plain, repository_at(plain.url)) == {"own", "header"}

        named = f'[credential "{secure.url}"]\nusername = me\n'
        choosy = helper("choosy").replace("!", "!grep -q host=127.0.0.1 || exit; ")
        for settings, sent in {
            named: {"askpass"},
            f"{named}[credential]\n{helper('helper')}": {"helper"},
            "[credential]\nusername = me\n": set(),
            '[credential "https://other.invalid"]\nusername = me\n': set(),
            f"[credential]\n{choosy}": {"choosy"},
            f'[credential]\n{helper("helper")}[credential "{secure.url}"]\n{helper("own")}': {
                "own"
            },
        }.items():
            user.home.write({".gitconfig": settings})
            assert logins(user, secrets, secure, repository_at(secure.url)) == sent, settings


def test_a_rewrite_that_names_no_host_gives_it_no_login(user, secrets):
    user.home.write({".netrc": f"machine 127.0.0.1 login me password {secrets['netrc']}\n"})
    with recorder() as plain:
        plain.wants_login = True
        table = repository_at(f"git://{plain.address}")
        user.home.write({".gitconfig": '[url "http://"]\ninsteadOf = git://\n'})
        assert logins(user, secrets, plain, table) == set() and plain.received
        for host in ("", "127.0.0"):
            rule = f'[url "http://me:{secrets["rule"]}@{host}"]\ninsteadOf = git://{host}\n'
            user.home.write({".gitconfig": rule})
            assert logins(user, secrets, plain, table) == set()
            assert "name the whole host" in user.fail(*FETCH)


def test_a_project_s_password_leaves_the_user_s_store_alone(user, secrets):
    with recorder() as plain:
        stored = f"http://me:{secrets['own']}@{plain.address}\n"
        files = {".gitconfig": "[credential]\nhelper = store\n", ".git-credentials": stored}
        user.home.write(files)
        plain.refuses = True
        table = repository_at(f"http://me:{secrets['project']}@{plain.address}")
        assert logins(user, secrets, plain, table) == {"project"}
        assert (user.home.path / ".git-credentials").read_text() == stored


@pytest.mark.parametrize("source", ["conda", "wheel"])
def test_a_package_client_gets_no_default_login(user, secrets, source):
    with recorder() as index:
        index.wants_login = True
        needing_a_package(user, source, index.url)
        netrc = f"default login me password {secrets['default']}\n"
        user.home.write({".netrc": netrc})
        assert logins(user, secrets, index, "") == set() and index.received
        user.home.write(
            {".netrc": f"machine 127.0.0.1 login me password {secrets['own']}\n{netrc}"}
        )
        assert logins(user, secrets, index, "") == {"own"}
