"""Runs a pipeline's jobs in turn on this machine, each in a checkout of its own.

The scripts are real. What the provider does around them (checkouts, caches, artifacts, conditions,
environments, permissions) is modelled, as far as kbuild's files use it.
"""

import fnmatch
import hashlib
import json
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass, field

import pytest
import yaml
from forge import JOB_TOKEN, Forge, PyPI, oidc_token
from harness import Project, environment_with, run, snapshot

LAYERS = "kbuild-home/v1/layers"


def link(path, target):
    if target.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(target)


@dataclass
class Job:
    name: str
    ok: bool = True
    log: str = ""
    cache_keys: list = field(default_factory=list)


class Pipeline:
    """`jobs` lists what ran. The caches outlast a run, and no job need download a toolchain.

    A fork's run gets none of `secrets`. Only a job with an environment gets HF_TOKEN, and unless
    `approved` it stays in `waiting`. Of a repository's pipelines, that of `kernel` runs.
    """

    def __init__(self, repository, folder, env):
        self.repository, self.folder = repository, folder
        self.layers = env["KBUILD_HOME"] / "v1/layers"
        self.forge, self.pypi = Forge(repository), PyPI(folder)
        self.env = {**env, **self.pypi.env, "HF_TOKEN": None}
        self.kernel, self.approved, self.variables = "demo", True, {}
        self.token = env.get("HF_TOKEN")
        self.secrets = {}
        self.caches = {}
        self.count = 0

    def close(self):
        self.forge.server.close()
        self.pypi.server.close()

    def is_held(self, name, job):
        if "environment" in job and not self.approved:
            self.waiting.append(name)
        return name in self.waiting

    def named(self, word):
        return [job for job in self.jobs if word in job.name]

    def failures(self):
        return {job.name: job.log for job in self.jobs if not job.ok}

    def new_folder(self):
        self.count += 1
        (self.folder / str(self.count)).mkdir(parents=True)
        return self.folder / str(self.count)

    def check_out(self, folder, commit, depth=1):
        run("git", "init", "--quiet", folder)
        run("git", "remote", "add", "origin", self.repository.as_uri(), cwd=folder)
        run("git", "fetch", "--quiet", f"--depth={depth}", "origin", commit, cwd=folder)
        run("git", "checkout", "--quiet", "FETCH_HEAD", cwd=folder)

    def restore(self, job, path, key, prefix=None, save=True):
        job.cache_keys.append(key)
        names = [name for name in self.caches if name == key or name.startswith(prefix or "\0")]
        if str(path).endswith(LAYERS):
            return
        if names:
            link(path, self.caches[names[-1]])
        elif save:
            self.caches[key] = path

    def shell(self, job, script, cwd, env):
        result = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script],
            cwd=cwd,
            env=environment_with(self.env | env),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        job.log += result.stdout
        job.ok = result.returncode == 0
        return result.returncode


def evaluate(expression, context):
    words = {"&&": " and ", "||": " or ", "!": " not ", "fromJSON": "json.loads"}
    words |= {"cancelled()": "False", "always()": "True"}

    def translate(found):
        word = found[0]
        return word if word[0] == "'" else words.get(word) or repr(context.get(word, ""))

    if expression.strip() == "join(needs.*.result, ' ')":
        return " ".join(context[key] for key in fnmatch.filter(context, "needs.*.result"))
    code = re.sub(r"'[^']*'|&&|\|\||!(?!=)|\w+\(\)|[A-Za-z][\w.-]*", translate, expression)
    return eval(code.strip(), {"json": json})


def expand(value, context):
    if isinstance(value, dict):
        return {key: expand(item, context) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    if whole := re.fullmatch(r"\$\{\{([^}]*)\}\}", value):
        result = evaluate(whole[1], context)
        return json.dumps(result) if isinstance(result, bool) else result
    return re.sub(r"\$\{\{(.*?)\}\}", lambda found: str(evaluate(found[1], context)), value)


def holds(condition, context):
    return evaluate(condition.removeprefix("${{").removesuffix("}}"), context)


def scoped(scope, values):
    return {f"{scope}.{name}": value for name, value in values.items()}


class GitHub(Pipeline):
    def pull_request(self, base, fork=False, variables=None):
        """HEAD is the head of the request, and is merged into `base`."""
        git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org"]
        merge = ["commit-tree", "HEAD^{tree}", "-p", base, "-p", "HEAD", "-m", "merge"]
        commit = run(*git, *merge, cwd=self.repository).stdout.strip()
        source = {"event.pull_request.head.repo.full_name": "fork/demo" if fork else "org/demo"}
        event = {"event_name": "pull_request", **source}
        settings = () if fork else (variables, self.secrets)
        self.run("quick", commit, event, *settings)

    def push(self):
        self.run("quick", "HEAD", {"event_name": "push"}, secrets=self.secrets)

    def tag(self, name, prerelease=False):
        """Publishes a draft of a release."""
        self.forge.releases.setdefault(name, {})
        (self.forge.prereleases.add if prerelease else self.forge.prereleases.discard)(name)
        event = {"event_name": "release", "event.release.prerelease": prerelease}
        self.release(event | {"event.action": "published"}, "tag", name)
        if not prerelease:
            assert self.jobs == []
            self.release(event | {"event.action": "released"}, "tag", name)

    def by_hand(self, ref_type, name):
        self.release({"event_name": "workflow_dispatch"}, ref_type, name)

    def release(self, event, ref_type, name):
        event |= {"ref_type": ref_type, "ref_name": name}
        self.run("release", "HEAD", event, self.variables, self.secrets)
        self.package = self.artifacts.get("package")

    def run(self, name, commit, event, variables=None, secrets=None):
        file = self.repository / f".github/workflows/kbuild-{self.kernel}-{name}.yml"
        workflow = yaml.safe_load(file.read_text())
        self.jobs, self.waiting, self.artifacts, self.summary = [], [], {}, ""
        # YAML reads the key `on` as true.
        if (
            "event.action" in event
            and event["event.action"] not in workflow[True]["release"]["types"]
        ):
            return
        context = scoped("github", {**event, "repository": "org/demo", "sha": commit})
        context |= scoped("vars", variables or {}) | scoped("secrets", secrets or {})
        results, above = {}, {}
        for key, job in workflow["jobs"].items():
            needs = [job["needs"]] if isinstance(job.get("needs"), str) else job.get("needs", [])
            # A job sees only the jobs that it names, but any above those can make it skip.
            above[key] = set(needs).union(*(above[need] for need in needs))
            known = context | {x: y for x, y in results.items() if x.split(".")[1] in needs}
            ready = all(results[f"needs.{need}.result"] == "success" for need in above[key])
            condition = job.get("if", "'always'")
            results[f"needs.{key}.result"] = "skipped"
            starts = (ready or "()" in condition) and holds(condition, known)
            if not starts or self.is_held(key, job):
                continue
            permissions = job.get("permissions", workflow["permissions"])
            known["github.token"] = " ".join(f"{x}:{y}" for x, y in permissions.items())
            if "environment" in job:
                known["secrets.HF_TOKEN"] = self.token
            matrix = expand(job.get("strategy", {}).get("matrix", {"": [""]}), known)
            ((axis, values),) = matrix.items()
            for value in values:
                self.jobs.append(Job(f"{key} {value}".strip()))
                own = known | {f"matrix.{axis}": value}
                env = expand(workflow.get("env", {}) | job.get("env", {}), own)
                own |= scoped("env", env)
                self.run_job(job.get("steps", []), own, env | self.runner_variables(job, own))
                results |= scoped(f"needs.{key}.outputs", expand(job.get("outputs", {}), own))
            passed = all(ran.ok for ran in self.jobs[-len(values) :])
            results[f"needs.{key}.result"] = "success" if passed else "failure"

    def runner_variables(self, job, context):
        return {
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": self.forge.url,
            "GITHUB_REPOSITORY": "org/demo",
            "ACTIONS_ID_TOKEN_REQUEST_URL": f"{self.forge.url}/oidc/{job.get('environment', '')}?",
            "ACTIONS_ID_TOKEN_REQUEST_TOKEN": context["github.token"],
        }

    def run_job(self, steps, context, env):
        temp, self.workspace = self.new_folder(), self.new_folder()
        link(temp / LAYERS, self.layers)
        context |= {"runner.temp": str(temp)}
        files = {f"GITHUB_{name}": temp / name for name in ("PATH", "OUTPUT", "STEP_SUMMARY")}
        event = {"GITHUB_EVENT_NAME": context.get("github.event_name")}
        self.run_steps(steps, context, {**env, **files, **event, "RUNNER_TEMP": temp})
        if (temp / "STEP_SUMMARY").exists():
            self.summary += (temp / "STEP_SUMMARY").read_text()

    def run_steps(self, steps, context, env):
        job = self.jobs[-1]
        for step in steps:
            if not job.ok or not holds(step.get("if", "'always'"), context):
                continue
            step = expand(step, context)
            if "run" in step:
                env["GITHUB_OUTPUT"].write_text("")
                self.shell(job, step["run"], self.workspace, env | step.get("env", {}))
                outputs = dict(x.split("=", 1) for x in env["GITHUB_OUTPUT"].read_text().split())
                context |= scoped(f"steps.{step.get('id')}.outputs", outputs)
            elif step["uses"].startswith("./"):
                action = yaml.safe_load((self.workspace / step["uses"] / "action.yml").read_text())
                assert set(step["with"]) <= set(action["inputs"])
                inputs = scoped("inputs", step["with"])
                self.run_steps(action["runs"]["steps"], context | inputs, env)
            else:
                self.use(job, step["uses"].split("@")[0], step.get("with", {}), context)

    def use(self, job, action, inputs, context):
        path = self.workspace / inputs.get("path", ".")
        if action == "actions/checkout":
            commit = inputs.get("ref", context["github.sha"])
            self.check_out(path, commit, inputs.get("fetch-depth", 1))
            if not (inputs["persist-credentials"] and "contents:write" in context["github.token"]):
                run("git", "config", "remote.origin.pushurl", "/denied", cwd=path)
        elif action.startswith("actions/cache"):
            save = action == "actions/cache"
            self.restore(job, path, inputs["key"], inputs.get("restore-keys"), save)
        elif action == "actions/upload-artifact":
            if path.exists():
                self.artifacts[inputs["name"]] = path
        else:
            assert action == "actions/download-artifact"
            pattern = inputs.get("name") or inputs["pattern"].replace("*", ".*")
            for name, source in self.artifacts.items():
                if re.fullmatch(pattern, name):
                    # As on GitHub, files lose their modes.
                    shutil.copytree(source, path, copy_function=shutil.copyfile, dirs_exist_ok=True)


def substitute(text, variables):
    return re.sub(r"\$(\$|\w+)", lambda x: "$" if x[1] == "$" else variables.get(x[1], ""), text)


def is_change_to(pattern, path):
    """As Ruby's fnmatch, for the one form of pattern that the files have."""
    stem = re.escape(pattern.removesuffix("{,/**/*}")).replace(r"\?", "[^/]")
    return re.fullmatch(stem + "(/.+)?", path)


def applies(rule, event, changed):
    if found := re.fullmatch(r"\$(\w+) =~ /(.*)/", rule["if"]):
        return re.search(found[2], event.get(found[1], ""))
    return evaluate(rule["if"].replace('"', "'").replace("$", ""), event) and (
        "changes" not in rule
        or changed is None
        or any(is_change_to(pattern, path) for pattern in rule["changes"] for path in changed)
    )


class GitLab(Pipeline):
    def pull_request(self, base, fork=False):
        request = {"ID": "7", "DIFF_BASE_SHA": base, "PROJECT_ID": "1"}
        request["SOURCE_PROJECT_ID"] = "2" if fork else "1"
        variables = {f"CI_MERGE_REQUEST_{name}": value for name, value in request.items()}
        variables |= {} if fork else self.secrets
        diff = run("git", "diff", "-z", "--name-only", "--no-renames", base, cwd=self.repository)
        event = {"CI_PIPELINE_SOURCE": "merge_request_event", **variables}
        self.run(event, diff.stdout.split("\0"))
        stem = f"kbuild-{self.kernel}-diff"
        self.summary = "".join(x.read_text() for x in self.artifacts[stem].get(f"{stem}.md", []))

    def push(self):
        self.run({"CI_PIPELINE_SOURCE": "push", "CI_COMMIT_BRANCH": "main", **self.secrets})

    def tag(self, name):
        self.run({"CI_PIPELINE_SOURCE": "push", "CI_COMMIT_TAG": name, **self.secrets})
        made = [self.artifacts[f"kbuild-{self.kernel}-{job}"] for job in ("publish", "dry-run")]
        (self.package,) = (made[0] or made[1]).get(".kbuild-ci/dist/", [None])

    def definitions(self):
        root = yaml.safe_load((self.repository / ".gitlab-ci.yml").read_text())
        (file,) = self.repository.glob(root["include"][0]["local"].replace("*", self.kernel))
        jobs = yaml.safe_load(file.read_text())
        for name, job in jobs.items():
            parent = jobs.get(job.get("extends"), {})
            variables = parent.get("variables", {}) | job.get("variables", {})
            jobs[name] = parent | job | {"variables": variables}
        return {name: job for name, job in jobs.items() if not name.startswith(".")}

    def run(self, event, changed=None):
        event = {**event, **self.variables, "CI_DEFAULT_BRANCH": "main", "GITLAB_CI": "true"}
        event |= {"CI_API_V4_URL": f"{self.forge.url}/api/v4", "CI_PROJECT_ID": "1"}
        event |= {"CI_PAGES_URL": f"{self.forge.url}/site", "CI_JOB_TOKEN": JOB_TOKEN}
        self.jobs, self.waiting, self.artifacts, passed, exists = [], [], {}, set(), set()
        for name, job in self.definitions().items():
            self.artifacts[name] = {}
            rules = [rule for rule in job["rules"] if applies(rule, event, changed)]
            if not rules or rules[0].get("when") == "never":
                continue
            exists.add(name)
            needs = [x if isinstance(x, dict) else {"job": x} for x in job["needs"]]
            assert {need["job"] for need in needs} <= exists
            when = rules[0].get("when")
            if when == "manual" or (when != "always" and {x["job"] for x in needs} - passed):
                continue
            if self.is_held(name, job):
                continue
            count = job.get("parallel", 1)
            sources = [self.artifacts[x["job"]] for x in needs if x.get("artifacts", True)]
            for index in range(1, count + 1):
                self.jobs.append(Job(f"{name} {index}/{count}"))
                self.run_job(name, job, {**event, "CI_NODE_INDEX": str(index)}, sources)
            if job.get("allow_failure") is True or all(ran.ok for ran in self.jobs[-count:]):
                passed.add(name)

    def run_job(self, name, job, env, sources):
        checkout = self.new_folder()
        self.check_out(checkout, "HEAD")
        link(checkout / ".kbuild-ci" / LAYERS, self.layers)
        env |= {key: substitute(value, env) for key, value in job["variables"].items()}
        if "environment" in job:
            env["HF_TOKEN"] = self.token
        for variable, token in job.get("id_tokens", {}).items():
            env[variable] = oidc_token(token["aud"], job.get("environment", {}).get("name"))
        for cache in job["cache"]:
            key = cache["key"]["prefix"] if isinstance(cache["key"], dict) else cache["key"]
            self.restore(self.jobs[-1], checkout / cache["paths"][0], substitute(key, env))
        for artifacts in sources:
            for path, folders in artifacts.items():
                for folder in folders:
                    shutil.copytree(folder, checkout / path, dirs_exist_ok=True)
        script = "\n".join(job["before_script"] + job["script"])
        status = self.shell(self.jobs[-1], script, checkout, env)
        if status == 0 and "pages" in job:
            self.forge.site = snapshot(checkout / job["pages"]["publish"])
        if isinstance(job.get("allow_failure"), dict):
            self.jobs[-1].ok |= status in job["allow_failure"]["exit_codes"]
        for path in job.get("artifacts", {}).get("paths", []):
            if (checkout / path).exists():
                self.artifacts[name].setdefault(path, []).append(checkout / path)


PROVIDERS = {"github": GitHub, "gitlab": GitLab}
each_provider = pytest.mark.parametrize("provider", PROVIDERS)

# The jobs test in the suite's Python, so that they install no Torch.
WITHOUT_INSTALLING = f"""
kbuild() {{
  if [[ $1 == test && $* != *--for-python* ]]; then
    set -- "$@" --for-python {shlex.quote(sys.executable)}
  fi
  command kbuild "$@"
}}
"""


def pin_of(tarball):
    return hashlib.sha256(tarball.read_bytes()).hexdigest()


@pytest.fixture
def pipeline_for():
    made = []

    def make(provider, repository, project, tarball, *options):
        """Writes the project's workflows, and commits them."""
        if tarball:
            options += ("--kbuild-url", tarball.as_uri(), "--kbuild-pin", pin_of(tarball))
        project.kbuild("ci", "--provider", provider, *options)
        repository.commit()
        folder = repository.path.parent / "runner"
        Project(folder, {}).write({"bash-env": WITHOUT_INSTALLING})
        env = {"BASH_ENV": folder / "bash-env", "KBUILD_CI_PYTHON": sys.executable}
        env |= {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}
        made.append(PROVIDERS[provider](repository.path, folder, project.env | env))
        return made[-1]

    yield make
    for pipeline in made:
        pipeline.close()
