"""What the tests of the audit share."""

import sys

INIT = "torch-ext/demo/__init__.py"
LOAD = ("--load", "--for-python", sys.executable)


def findings(project, *arguments, status=0):
    return project.json("check", *arguments, status=status)["findings"]


def names(found):
    return {finding["check"] for finding in found}


def python_only(project, files, general=""):
    spec = '[general]\nname = "demo"\nedition = 5\nversion = 1\nlicense = "MIT"\n'
    spec += f'backends = ["cpu"]\n{general}\n[torch-noarch]\n'
    package = {f"torch-ext/demo/{name}": text for name, text in files.items()}
    return project.write({"build.toml": spec, INIT: "", **package})


def summary(found):
    return sorted((finding["check"], finding["severity"]) for finding in found)
