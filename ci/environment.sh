# shellcheck shell=bash
# Sourced by the entry scripts: installs the pinned environments and builds kbuild, without root.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

micromamba_url=https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0/micromamba-linux-64
micromamba_sha256=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3

die() {
  echo "error: $*" >&2
  exit 1
}

# Whether the folder can be made and written, and programs run from it.
can_hold_programs() {
  local probe=$1/.probe-$$ status=0
  { mkdir -p "$1" && : >"$probe" && chmod +x "$probe" && [[ -x $probe ]]; } 2>/dev/null || status=1
  rm -f "$probe" 2>/dev/null
  return $status
}

# In a container, the home may be missing, read-only or noexec. The checkout must take build/ anyway.
user_home=~
usual_dev_home=${KBUILD_DEV_HOME:-${XDG_CACHE_HOME:-$user_home/.cache}/kbuild-dev}
dev_home=$usual_dev_home
[[ -n ${KBUILD_DEV_HOME:-} ]] || can_hold_programs "$dev_home" || dev_home=$root/build/dev

# Bash hands an ignored SIGCHLD on to Ninja and the installers, which then learn no child's status.
if [[ $(trap -p CHLD) == *"''"* ]]; then
  env --default-signal=CHLD true 2>/dev/null || die "SIGCHLD is ignored; start this from a program that does not ignore it"
  exec env --default-signal=CHLD "$BASH" "$0" "$@"
fi

# Releases before 2.4 cannot read the lock files.
micromamba_is_recent() {
  local version
  version=$(HOME=$user_home micromamba --version 2>/dev/null) || return 1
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
  can_hold_programs "$dev_home" ||
    die "$dev_home is read-only or mounted noexec; set KBUILD_DEV_HOME to another folder"
  {
    flock 9
    if [[ ! -e $prefix/.complete ]]; then
      echo "Installing $prefix" >&2
      rm -rf "$prefix" "$prefix.tmp"
      # uv unpacks gigabytes into TMPDIR.
      mkdir "$prefix.tmp"
      TMPDIR=$prefix.tmp "$@" >&2 9>&-
      rm -rf "$prefix.tmp"
      touch "$prefix/.complete"
    fi
  } 9>"$prefix.lock"
}

# prefix_for NAME FILE...: a folder name that changes with the files' contents.
prefix_for() {
  local name
  name=$1-$(cat "${@:2}" | sha256sum | cut -c1-16)
  # An image may bring it in a home that is read-only once it runs.
  if [[ -e $usual_dev_home/$name/.complete ]]; then echo "$usual_dev_home/$name"; else echo "$dev_home/$name"; fi
}

create_conda_environment() {
  find_micromamba
  local home=$user_home name
  # micromamba fails unless it can write in the home. This one has the user's settings.
  if [[ ! -w $home ]] || ! can_hold_programs "$home/.conda"; then
    home=$dev_home/home
    mkdir -p "$home"
    for name in .condarc .mambarc .netrc .config; do
      [[ ! -e $user_home/$name ]] || ln -sfn "$user_home/$name" "$home/$name"
    done
  fi
  HOME=$home XDG_CACHE_HOME=$TMPDIR "$micromamba" create --yes --log-level error --prefix "$1" --file "$2" >/dev/null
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

# Sets $services_env: an S3 server and an SSH server.
use_services_environment() {
  services_env=$(prefix_for services "$root/ci/services-lock.json")
  install_once "$services_env" create_conda_environment "$services_env" "$root/ci/services-lock.json"
}

# Sets $wheel_env: what packs kbuild's own wheel.
use_wheel_environment() {
  wheel_env=$(prefix_for wheel "$root/ci/wheel-lock.json")
  install_once "$wheel_env" create_conda_environment "$wheel_env" "$root/ci/wheel-lock.json"
}

# conda-forge's nginx takes no uploads, and its Slurm cannot load its plugins. So these are the host
# distribution's, unpacked with the libraries that the host lacks.
unpack_servers() (
  mkdir -p "$1"/{lists,cache/archives}/partial
  cd "$1" || return
  local apt=(apt-get -qq -o "Dir::State::lists=$1/lists" -o "Dir::Cache=$1/cache"
    -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=1) libraries=x86_64-linux-gnu
  "${apt[@]}" update
  "${apt[@]}" install --download-only --reinstall --no-install-recommends \
    nginx slurm-client slurm-wlm-basic-plugins slurmctld slurmd
  find cache -name '*.deb' -exec dpkg-deb --extract {} . ';'
  rm -r lists cache
  mkdir programs
  cp usr/sbin/nginx usr/bin/{sbatch,scancel,scontrol,sinfo,squeue} programs
  # Debian adds "-wlm" to these names.
  for name in slurmctld slurmd slurmstepd; do cp "usr/sbin/$name"* "programs/$name"; done
  ln -s "$1/usr/lib/$libraries/slurm-wlm" slurm-plugins
  "$release_env/bin/patchelf" --force-rpath \
    --set-rpath "$1/slurm-plugins:$1/usr/lib/$libraries:$1/lib/$libraries" programs/*
)

# Sets $cluster_path: the folders that hold Podman, protoc and, on a host with apt, nginx and Slurm.
use_cluster_environment() {
  local prefix
  prefix=$(prefix_for cluster "$root/ci/cluster-lock.json")
  install_once "$prefix" create_conda_environment "$prefix" "$root/ci/cluster-lock.json"
  cluster_path=$prefix/bin
  if command -v apt-get >/dev/null; then
    use_release_environment
    prefix=$(prefix_for servers /etc/os-release)
    install_once "$prefix" unpack_servers "$prefix"
    cluster_path+=:$prefix/programs
  fi
}

# Sets $test_env: pytest, Torch and the kernels client.
use_test_environment() {
  use_check_environment
  test_env=$(prefix_for test "$root/ci/check-lock.json" "$root/ci/requirements.txt")
  install_once "$test_env" create_python_environment "$test_env"
}

# The caller's compiler variables must not reach kbuild's own build either.
in_build_environment() {
  env -i PATH="$build_env/bin:/usr/bin:/bin" TERM="${TERM:-dumb}" TMPDIR="$dev_home/tmp" \
    CCACHE_DIR="$dev_home/ccache" CCACHE_BASEDIR="$root" CCACHE_MAXSIZE=1G \
    CCACHE_SLOPPINESS=pch_defines,time_macros "$@"
}

# build_in FOLDER COMPILER CMAKE-OPTION... -- TARGET...
build_in() {
  local folder=$1 compiler=$2 options=()
  shift 2
  while [[ $1 != -- ]]; do options+=("$1") && shift; done
  shift
  can_hold_programs "$folder" || die "$folder is read-only or mounted noexec; clone kbuild to another place"
  mkdir -p "$dev_home/tmp"
  {
    flock 9
    if [[ $(cat "$folder/.environment" 2>/dev/null) != "$root $build_env $compiler" ]]; then
      in_build_environment cmake --fresh --log-level=WARNING -G Ninja -S "$root" -B "$folder" \
        -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH="$build_env" \
        -DCMAKE_CXX_COMPILER="$compiler" -DCMAKE_CXX_COMPILER_LAUNCHER=ccache "${options[@]}" >/dev/null
      echo "$root $build_env $compiler" >"$folder/.environment"
    fi
    in_build_environment ninja -C "$folder" -j "$(nproc)" "$@" |
      sed --unbuffered -E '/^ninja: (Entering|no work)|Re-checking globbed/d' >&2
  } 9>"$folder/.lock"
}

# build_targets TARGET...: brings them up to date in build/, in silence if they already are.
build_targets() {
  use_build_environment
  build_in "$root/build" "$build_env/bin/x86_64-conda-linux-gnu-g++" -- "$@"
}

# build_sanitized TARGET...: likewise in build/sanitize/, with Clang and the same libraries.
build_sanitized() {
  use_build_environment
  local prefix triple=x86_64-conda-linux-gnu
  prefix=$(prefix_for sanitize "$root/ci/sanitize-lock.json")
  install_once "$prefix" create_conda_environment "$prefix" "$root/ci/sanitize-lock.json"
  export ASAN_SYMBOLIZER_PATH=$prefix/bin/llvm-symbolizer-22
  build_in "$root/build/sanitize" "$prefix/bin/clang-22" -DKBUILD_SANITIZE=ON \
    "-DCMAKE_CXX_FLAGS=--driver-mode=g++ --no-default-config --target=$triple -w \
      --gcc-toolchain=$build_env --sysroot=$build_env/$triple/sysroot" \
    "-DCMAKE_EXE_LINKER_FLAGS=--ld-path=$build_env/bin/$triple-ld -L$build_env/lib \
      -Wl,-rpath,$build_env/lib" "-DCMAKE_AR=$build_env/bin/$triple-ar" \
    "-DCMAKE_RANLIB=$build_env/bin/$triple-ranlib" -- "$@"
}
