#!/usr/bin/env bash
# usage: check.sh DEB TARBALL
# Installs heaptap from the .deb, the tarball and this repository's URL, each under a temporary
# folder with no build tree left, and profiles a program that is built with pkg-config.
set -euo pipefail
umask 022

deb=$(realpath "$1")
tarball=$(realpath "$2")
repository=$(realpath "$(dirname "$0")/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
cd "$work"
cp "$repository"/test/e2e/support/programs/{three_heaps.c,site.h} .

# profile ROOT is run by each user, in a folder of their own.
profile() {
    local libraries
    libraries=$(find "$1" -name libheaptap.so -printf %h)
    export PATH=$1/usr/bin:$PATH PKG_CONFIG_LIBDIR=$libraries/pkgconfig HEAPTAP_SOCKET=$PWD/socket

    # shellcheck disable=SC2046 # the flags are separate words
    cc -O2 -g ../three_heaps.c -o program $(pkg-config --cflags --libs heaptap) \
        -Wl,-rpath,"$libraries"
    heaptap record -i 1 -o out.heaptap -- ./program 2>log || { cat log && false; }
    heaptap report --heap game.audio --format folded -o - | grep ';fill 100000$' >/dev/null
    heaptap report --heap libc.malloc --format folded -o - | grep ';fill 400000$' >/dev/null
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
            bash -euo pipefail -c "$(declare -f profile); profile \"\$0\"" "$work/$1"
    done
}

# install_source NAME builds ./source, installs it under NAME and deletes it.
install_source() {
    {
        meson setup source/build source --prefix=/usr -Dtests=disabled &&
            meson install -C source/build --destdir "$work/$1"
    } >log 2>&1 || { cat log && false; }
    rm -rf source
}

apt-get install --simulate -qq "$deb" >/dev/null
dpkg-deb --extract "$deb" deb
PKG_CONFIG_SYSROOT_DIR=$work/deb check deb

mkdir source
tar -xf "$tarball" -C source --strip-components=1
install_source tarball
check tarball

git clone --quiet "file://$repository" source
install_source git
check git
