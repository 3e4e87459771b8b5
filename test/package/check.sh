#!/usr/bin/env bash
# usage: check.sh DEB TARBALL
# Installs heaptap from the .deb, the tarball and this repository's URL, each under a temporary
# folder with no build tree left, and profiles a C and a C++ program that are built with pkg-config.
# Then it uses the Rust crate, the Python package and a meson wrap, each from that URL.
set -euo pipefail
umask 022

deb=$(realpath "$1")
tarball=$(realpath "$2")
repository=$(realpath "$(dirname "$0")/../..")
url=file://$repository
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
cd "$work"
cp "$repository"/test/e2e/support/programs/{three_heaps.c,site.h} "$repository"/docs/examples/catalogue.cc .

# quietly COMMAND... shows the output only of a failure.
quietly() {
    "$@" >log 2>&1 || { cat log && false; }
}

# allocated HEAP prints the bytes that the newest recording says were allocated in that heap.
allocated() {
    heaptap report --heap "$1" --metric allocated --format folded -o - |
        awk '{ total += $NF } END { print total }'
}

# profile ROOT is run by each user, in a folder of their own.
profile() {
    local libraries
    libraries=$(find "$1" -name libheaptap.so -printf %h)
    export PATH=$1/usr/bin:$PATH PKG_CONFIG_LIBDIR=$libraries/pkgconfig HEAPTAP_SOCKET=$PWD/socket

    # shellcheck disable=SC2046 # the flags are separate words
    cc -O2 -g ../three_heaps.c -o program $(pkg-config --cflags --libs heaptap) \
        -Wl,-rpath,"$libraries"
    quietly heaptap record -i 1 -o out.heaptap -- ./program
    heaptap report --heap game.audio --format folded -o - | grep ';fill 100000$' >/dev/null
    heaptap report --heap libc.malloc --format folded -o - | grep ';fill 400000$' >/dev/null

    # shellcheck disable=SC2046
    c++ -std=c++17 -O2 -g ../catalogue.cc -o catalogue $(pkg-config --cflags --libs heaptap) \
        -Wl,-rpath,"$libraries"
    quietly heaptap record -i 1 -o out.heaptap -- ./catalogue
    grep -q "^$(allocated catalogue.names) bytes allocated" log
    echo "ok: $(basename "$1"), as $(id -un)"
}

check() {
    local users=("$EUID") user folder switch=()
    ((EUID != 0)) || users+=("$(id -u nobody)")

    for user in "${users[@]}"; do
        folder=$work/$1-$user
        install -d -o "$user" "$folder"
        ((user == EUID)) || switch=(setpriv --reuid="$user" --regid="$user" --clear-groups)
        env -C "$folder" TMPDIR="$folder" "${switch[@]}" \
            bash -euo pipefail -c "$(declare -f quietly allocated profile); profile \"\$0\"" "$work/$1"
    done
}

# install_source NAME builds ./source, installs it under NAME and deletes it.
install_source() {
    quietly meson setup source/build source --prefix=/usr -Dtests=disabled
    quietly meson install -C source/build --destdir "$work/$1"
    rm -rf source
}

# cargo fetches even a file URL only when it is not told to stay offline. It needs no registry.
check_crate() {
    mkdir -p src
    cp "$repository/client/rust/examples/word_count.rs" src/main.rs
    cat >Cargo.toml <<END
[package]
name = "user"
version = "0.0.0"
edition = "2021"

[dependencies]
heaptap = { $1 }
END
    export CARGO_HOME=$PWD/cargo-home
    quietly cargo fetch
    quietly cargo build --offline
    quietly heaptap record -i 1 -o out.heaptap -- target/debug/user
    grep -qw "$(allocated rust) bytes" log
}

check_python() {
    /usr/bin/python3 -m venv --without-pip --system-site-packages venv
    quietly venv/bin/python -m pip install --no-build-isolation --no-index --no-cache-dir \
        "git+$url#subdirectory=client/python"
    cat >test_user.py <<'END'
import pytest

@pytest.mark.max_peak("1M")
def test_large():
    bytes(2 << 20)

@pytest.mark.max_retained("1k")
def test_tidy():
    bytes(2 << 20)
END
    venv/bin/python -m pytest --strict-markers test_user.py >log || true
    { grep -q '2.00 MiB  test_user.py:5 in test_large' log && grep -q '1 failed, 1 passed' log; } ||
        { cat log && false; }

    echo 'kept = bytes(1_000_000)' >script.py
    quietly venv/bin/python -m heaptap script.py
    grep -q script.py script.*.html
    quietly venv/bin/python -c 'import heaptap
with heaptap.record("block.html"): import script'
    grep -q script.py block.html
}

check_wrap() {
    mkdir subprojects
    printf '[wrap-git]\nurl = %s\nrevision = HEAD\n\n[provide]\ndependency_names = heaptap\n' \
        "$url" >subprojects/heaptap.wrap
    cp ../three_heaps.c ../site.h .
    cat >meson.build <<'END'
project('user', 'c', default_options: ['debug=true'])
executable('program', 'three_heaps.c', dependencies: dependency('heaptap'))
END
    quietly meson setup build --force-fallback-for=heaptap
    quietly meson install -C build --destdir "$PWD/root"
    [[ $(find root -type f -name '*.so*' -printf '%f') == libheaptap.so.1.0.0 ]]
    quietly heaptap record -i 1 -o out.heaptap -- build/program
    [[ $(allocated game.audio) == 100000 ]]
}

# use NAME COMMAND... runs a check in a folder of its own, with the installation from git.
use() (
    mkdir "$1" && cd "$1"
    PKG_CONFIG_PATH=$(find "$work/git" -name heaptap.pc -printf %h)
    export PKG_CONFIG_PATH PATH=$work/git/usr/bin:$PATH HEAPTAP_SOCKET=$PWD/socket
    "${@:2}"
    echo "ok: $1"
)

apt-get install --simulate -qq "$deb" >/dev/null
dpkg-deb --extract "$deb" deb
PKG_CONFIG_SYSROOT_DIR=$work/deb check deb

mkdir source
tar -xf "$tarball" -C source --strip-components=1
install_source tarball
check tarball

git clone --quiet "$url" source
cp -r source/client/rust crate
install_source git
check git

use crate-by-path check_crate "path = \"$work/crate\""
use crate-by-url check_crate "git = \"$url\""
use pip-by-url check_python
use wrap-by-url check_wrap
