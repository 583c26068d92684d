# shellcheck shell=bash
# Sourced by the entry scripts: installs the pinned environments and builds kbuild, without root.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
dev_home=${KBUILD_DEV_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/kbuild-dev}

micromamba_url=https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0/micromamba-linux-64
micromamba_sha256=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3

die() {
  echo "error: $*" >&2
  exit 1
}

# Releases before 2.4 cannot read the lock files.
micromamba_is_recent() {
  local version
  version=$(micromamba --version 2>/dev/null) || return 1
  printf '2.4\n%s\n' "$version" | sort --check=quiet --version-sort
}

# Sets $micromamba.
find_micromamba() {
  if micromamba_is_recent; then
    micromamba=$(command -v micromamba)
    return
  fi
  micromamba=$dev_home/micromamba-${micromamba_sha256:0:16}/micromamba
  [[ -x $micromamba ]] && return
  local url=${KBUILD_MICROMAMBA_URL:-$micromamba_url} download=$micromamba.$$
  echo "Fetching $url" >&2
  mkdir -p "${micromamba%/*}"
  if command -v curl >/dev/null; then
    curl --fail --silent --show-error --location --retry 3 --output "$download" "$url"
  else
    wget --quiet --output-document "$download" "$url"
  fi || { rm -f "$download"; die "cannot download micromamba; put it on PATH and run this again"; }
  if [[ $(sha256sum <"$download") != "$micromamba_sha256  -" ]]; then
    rm -f "$download"
    die "$url does not have the SHA-256 $micromamba_sha256"
  fi
  chmod +x "$download"
  mv "$download" "$micromamba"
}

# install_once PREFIX COMMAND...: runs COMMAND unless PREFIX is complete.
install_once() {
  local prefix=$1
  shift
  [[ -e $prefix/.complete ]] && return
  mkdir -p "$dev_home"
  {
    flock 9
    if [[ ! -e $prefix/.complete ]]; then
      echo "Installing $prefix" >&2
      rm -rf "$prefix"
      "$@" >&2 9>&-
      touch "$prefix/.complete"
    fi
  } 9>"$prefix.lock"
}

# prefix_for NAME FILE...: a folder name that changes with the files' contents.
prefix_for() {
  local name=$1
  shift
  echo "$dev_home/$name-$(cat "$@" | sha256sum | cut -c1-16)"
}

create_conda_environment() {
  find_micromamba
  "$micromamba" create --yes --log-level error --prefix "$1" --file "$2" >/dev/null
}

create_python_environment() {
  "$check_env/bin/uv" venv --quiet --python "$check_env/bin/python" "$1"
  "$check_env/bin/uv" pip sync --quiet --no-cache --require-hashes --compile-bytecode \
    --python "$1/bin/python" "$root/ci/requirements.txt"
}

# Sets $build_env: the compiler, the libraries and kbuild's helper programs.
use_build_environment() {
  [[ $(uname -sm) == "Linux x86_64" ]] || die "kbuild runs on x86-64 Linux only"
  build_env=$(prefix_for build "$root/ci/build-lock.json")
  install_once "$build_env" create_conda_environment "$build_env" "$root/ci/build-lock.json"
}

# Sets $check_env: Python and the linters.
use_check_environment() {
  check_env=$(prefix_for check "$root/ci/check-lock.json")
  install_once "$check_env" create_conda_environment "$check_env" "$root/ci/check-lock.json"
}

# Sets $release_env: the programs that judge packages, signatures, workflows and the man page.
use_release_environment() {
  release_env=$(prefix_for release "$root/ci/release-lock.json")
  install_once "$release_env" create_conda_environment "$release_env" "$root/ci/release-lock.json"
}

# Sets $test_env: pytest, Torch and the kernels client.
use_test_environment() {
  use_check_environment
  test_env=$(prefix_for test "$root/ci/check-lock.json" "$root/ci/requirements.txt")
  install_once "$test_env" create_python_environment "$test_env"
}

# The caller's compiler variables must not reach kbuild's own build either.
in_build_environment() {
  env -i PATH="$build_env/bin:/usr/bin:/bin" TERM="${TERM:-dumb}" \
    CCACHE_DIR="$dev_home/ccache" CCACHE_BASEDIR="$root" CCACHE_MAXSIZE=1G \
    CCACHE_SLOPPINESS=pch_defines,time_macros "$@"
}

# build_targets TARGET...: brings them up to date in build/, in silence if they already are.
build_targets() {
  use_build_environment
  mkdir -p "$root/build"
  {
    flock 9
    if [[ $(cat "$root/build/.environment" 2>/dev/null) != "$root $build_env" ]]; then
      in_build_environment cmake --fresh --log-level=WARNING -G Ninja -S "$root" -B "$root/build" \
        -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH="$build_env" \
        -DCMAKE_CXX_COMPILER="$build_env/bin/x86_64-conda-linux-gnu-g++" \
        -DCMAKE_CXX_COMPILER_LAUNCHER=ccache >/dev/null
      echo "$root $build_env" >"$root/build/.environment"
    fi
    in_build_environment ninja -C "$root/build" -j "$(nproc)" "$@" |
      sed --unbuffered -E '/^ninja: (Entering|no work)|Re-checking globbed/d' >&2
  } 9>"$root/build/.lock"
}
