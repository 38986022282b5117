# What ./dev installs, each only if it is missing. Sourced in the repository's root.

cuda=$PWD/.venv/cuda/nvidia/cu13
export PATH=$PATH:$cuda/bin:$PWD/.venv/services/usr/bin:$PWD/.venv/services/usr/sbin:$PWD/.venv/grpc-tools/bin

say() { printf '==> %s\n' "$*" >&2; }

install_system_packages() {
  local wanted missing=() package as_root=()
  mapfile -t wanted < <(grep -v '^#\|^$' packages.txt)
  if ! grep -qsx 'VERSION_CODENAME=bookworm' /etc/os-release; then
    [[ -d .venv ]] ||
      say "This is not Debian 12. Install your system's equivalents of: ${wanted[*]}"
    return 0
  fi
  for package in "${wanted[@]}"; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  say "Installing with apt-get: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

install_python_packages() {
  cmp -s "$1" ".venv/$1" && return 0
  say "Installing the Python packages of $1 into .venv"
  # The system's Python, whose headers packages.txt installs.
  [[ -x .venv/bin/pip ]] || "${PYTHON:-/usr/bin/python3}" -m venv .venv
  .venv/bin/pip install --quiet --constraint requirements-dev.txt --requirement "$1"
  cp "$1" ".venv/$1"
}

# Apart from .venv's own packages, where PyTorch wants other versions of them.
install_cuda_toolkit() {
  set_up
  command -v nvcc >/dev/null && return 0
  say "Installing the CUDA Toolkit of requirements-cuda.txt into .venv/cuda"
  .venv/bin/pip install --quiet --no-deps --target .venv/cuda --requirement requirements-cuda.txt
  # CMake looks for these under their usual names.
  ln -s lib "$cuda/lib64"
  ln -s libcudart.so.13 "$cuda/lib/libcudart.so"
}

# Takes a command, and the Debian packages that give it. They are only unpacked, because
# installing them would start a service.
unpack_service() {
  command -v "$1" >/dev/null && return 0
  shift
  say "Unpacking Debian's $1 into .venv/services"
  mkdir -p .venv/services/lists/partial
  (
    cd .venv/services
    local apt=(apt-get -qq -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" -o APT::Sandbox::User="$(id -un)")
    "${apt[@]}" update
    "${apt[@]}" download "$@"
    for package in "$@"; do dpkg -x "$package"_*.deb .; done
  )
}

install_prometheus() { unpack_service promtool prometheus; }
install_haproxy() { unpack_service haproxy haproxy; }

# Debian 12 has neither.
install_grpcurl_and_buf() {
  command -v grpcurl >/dev/null && command -v buf >/dev/null && return 0
  if ! command -v micromamba >/dev/null; then
    say "grpcurl or buf is missing, and so is micromamba, which would install them"
    return 0
  fi
  say "Installing conda-forge's grpcurl and buf into .venv/grpc-tools"
  micromamba create --yes --quiet --prefix "$PWD/.venv/grpc-tools" \
    --override-channels --channel conda-forge buf=1.66.0 grpcurl=1.9.3
}

set_up() {
  install_system_packages
  install_python_packages requirements-dev.txt
}
