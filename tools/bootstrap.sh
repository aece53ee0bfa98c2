# shellcheck shell=bash
# Functions that install the locked tools into a per-user cache. Source this
# file; it runs nothing by itself and needs no root.

NPUREF_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
NPUREF_CACHE=${NPUREF_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/npuref}
[[ $NPUREF_CACHE == /* ]] || NPUREF_CACHE=$PWD/$NPUREF_CACHE

MICROMAMBA_URL=https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0/micromamba-linux-64
MICROMAMBA_SHA256=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3

say() { echo "npuref setup: $*" >&2; }

die() {
  say "$*"
  exit 2
}

has() { command -v "$1" >/dev/null; }

# download URL SHA256 FILE: FILE appears only if it has that checksum.
download() {
  local url=$1 sha256=$2 file=$3
  if has curl; then
    curl --fail --silent --location --connect-timeout 20 --output "$file.part" "$url"
  elif has wget; then
    wget --quiet --timeout=20 --tries=2 --output-document="$file.part" "$url"
  else
    die "need curl or wget to download $url"
  fi || {
    rm -f "$file.part"
    say "cannot download $url"
    return 1
  }
  if [[ $(sha256sum <"$file.part") != "$sha256  -" ]]; then
    rm -f "$file.part"
    say "$url does not have the checksum $sha256"
    return 1
  fi
  mv "$file.part" "$file"
}

# install_once DIR COMMAND...: fills DIR by running COMMAND, unless an earlier
# run finished. What an interrupted run left is removed first, and a second
# process waits for the first.
install_once() {
  local dir=$1
  shift
  [[ -e $dir/.complete ]] && return
  mkdir -p "$NPUREF_CACHE" || die "cannot create $NPUREF_CACHE; set NPUREF_CACHE to a writable folder"
  (
    if ! flock --nonblock 9; then
      say "waiting for another process that is installing $dir"
      flock 9
    fi
    [[ -e $dir/.complete ]] && exit
    [[ -e $dir ]] && say "starting again after an interrupted install of $dir"
    rm -rf "$dir"
    "$@" && touch "$dir/.complete"
  ) 9>"$dir.lock" || die "could not install $dir; run the command again to retry"
}

fetch_micromamba() {
  say "found no micromamba, mamba or conda; downloading micromamba"
  mkdir -p "$1" &&
    download "$MICROMAMBA_URL" "$MICROMAMBA_SHA256" "$1/micromamba" &&
    chmod +x "$1/micromamba"
}

# Prints a program that can create conda environments.
find_installer() {
  command -v micromamba || command -v mamba || command -v conda || {
    local dir=$NPUREF_CACHE/micromamba-${MICROMAMBA_SHA256:0:12}
    install_once "$dir" fetch_micromamba "$dir"
    echo "$dir/micromamba"
  }
}

# check_archives LOCK DIR: succeeds if the conda packages under DIR are exactly
# those of LOCK, each with its checksum.
check_archives() {
  local lock=${1#"$NPUREF_ROOT"/} spec sha256 archive name status=0
  local -A locked=()
  while read -r spec sha256; do
    [[ -z $spec || $spec == \#* ]] || locked[${spec//=/-}]=${sha256:-none}
  done <"$1"
  while read -r archive; do
    name=${archive##*/} && name=${name%.conda} && name=${name%.tar.bz2}
    sha256=$(sha256sum <"$archive" | cut -c1-64)
    if [[ ${locked[$name]-} != "$sha256" ]]; then
      say "$name has the checksum $sha256, but $lock has ${locked[$name]-no such package}"
      status=1
    fi
    unset "locked[$name]"
  done < <(find "$2" -type f \( -name '*.conda' -o -name '*.tar.bz2' \))
  for name in "${!locked[@]}"; do
    say "$name of $lock was not downloaded"
    status=1
  done
  return "$status"
}

create_environment() {
  local lock=$1 dir=$2 packages=$2.packages installer
  installer=$(find_installer) || return
  say "installing the packages of ${lock#"$NPUREF_ROOT"/} into $dir (first use only)"
  # Packages unpack beside the environment, so that none that an interrupted
  # run left half written is used again.
  rm -rf "$packages" && mkdir "$packages" && cut -d' ' -f1 "$lock" >"$packages/specs.txt" || return
  local -x CONDA_PKGS_DIRS=$packages MAMBA_ROOT_PREFIX=$packages
  local create=("$installer" create --yes --quiet --prefix "$dir"
    --override-channels --channel conda-forge --file "$packages/specs.txt")
  [[ $lock == */aarch64.txt ]] && create+=(--platform linux-aarch64)
  # Installing a package can run its scripts, so the archives are checked first.
  "${create[@]}" --download-only >&2 &&
    check_archives "$lock" "$packages" &&
    rm -rf "$dir" &&
    "${create[@]}" --offline >&2 &&
    rm -rf "$packages" || return
  [[ ! -f ${lock%.txt}.pip.txt ]] ||
    "$dir/bin/python" -m pip install --quiet --no-deps --no-compile --no-cache-dir \
      --require-hashes --requirement "${lock%.txt}.pip.txt" >&2
}

# environment NAME: installs tools/locks/NAME.txt, and NAME.pip.txt if there is
# one, and prints its folder.
environment() {
  local lock=$NPUREF_ROOT/tools/locks/$1.txt dir
  [[ $(uname -sm) == "Linux x86_64" ]] ||
    die "this host is $(uname -sm), and tools/locks has Bazel, clang, GoogleTest and Google" \
      "Benchmark for Linux x86_64 only. For Linux aarch64, cross-compile there: see docs/building.md"
  dir=$NPUREF_CACHE/$1-$(cat "${lock%txt}"*txt | sha256sum | cut -c1-12)
  install_once "$dir" create_environment "$lock" "$dir"
  echo "$dir"
}

# apt_in DIR ARGUMENTS...: runs apt-get without root, with its lists and cache in DIR.
apt_in() {
  local dir=$1
  shift
  mkdir -p "$dir/lists/partial" "$dir/cache" &&
    apt-get -qq "-oDir::State::Lists=$dir/lists" "-oDir::Cache=$dir/cache" \
      -oDebug::NoLocking=1 "-oAPT::Sandbox::User=$(id -un)" "$@"
}

# unpack_debian_package PACKAGE SHA256 PATH DIR: moves the package's PATH to DIR.
unpack_debian_package() {
  local package=$1 sha256=$2 path=$3 dir=$4 work=$4.apt
  has apt-get || return
  say "taking $package from the system's package mirror instead"
  rm -rf "$work" && mkdir -p "$work" && (
    cd "$work" || exit
    apt_in "$work" update >&2
    apt_in "$work" download "$package" >&2 &&
      sha256sum --check --quiet <<<"$sha256  $(echo ./*.deb)" >&2 &&
      dpkg -x ./*.deb root && mv "root/$path" "$dir"
  ) && rm -rf "$work"
}

# fetch_rules DIR URL SHA256 STRIP PACKAGE PACKAGE_SHA256 PATH: unpacks a
# release archive or, where it is out of reach, Debian 12's copy of it.
fetch_rules() {
  local dir=$1 url=$2 sha256=$3 strip=$4
  say "fetching ${dir##*/}"
  if download "$url" "$sha256" "$dir.tar.gz"; then
    mkdir "$dir" && tar -xzf "$dir.tar.gz" -C "$dir" --strip-components="$strip" && rm "$dir.tar.gz"
  else
    unpack_debian_package "$5" "$6" "$7" "$dir"
  fi
}

# Installs rules_cc and prints its folder.
rules_cc() {
  local dir=$NPUREF_CACHE/rules_cc-0.0.4
  install_once "$dir" fetch_rules "$dir" \
    https://github.com/bazelbuild/rules_cc/releases/download/0.0.4/rules_cc-0.0.4.tar.gz \
    af6cc82d87db94585bceeda2561cb8a9d55ad435318ccb4ddfee18a43580fb5d 1 \
    bazel-rules-cc 2cbda3603e35c90c114b8c7d5b219bba94fdde007eb3de87a493b70a7aae1453 \
    usr/share/bazel/rules/cc
  echo "$dir"
}

# Installs Skylib and prints its folder.
skylib() {
  local dir=$NPUREF_CACHE/bazel_skylib-1.0.3
  install_once "$dir" fetch_rules "$dir" \
    https://github.com/bazelbuild/bazel-skylib/releases/download/1.0.3/bazel-skylib-1.0.3.tar.gz \
    1c531376ac7e5a180e0237938a2536de0c54d93f5c278634818e0efc952dd56c 0 \
    bazel-skylib b7662103ceb16fedb2e348c0d6f18045eba656e3fe1e462ebcfd25efd2548db0 \
    usr/share/bazel/tools/skylib
  echo "$dir"
}
