#!/usr/bin/env bash
# usage: aarch64.sh NATIVE_BUILD FOLDER
# Cross-builds the client in FOLDER, and runs the cases under qemu-user with the native heaptap.
set -euo pipefail

here=$(realpath "$(dirname "$0")")
e2e=$here/../e2e
native=$(realpath "$1")
mkdir -p "$2"
cd "$2"
sysroot=$PWD/sysroot

# apt gets a state of its own, so that the system need not know of arm64.
fetch_libunwind() {
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures::=arm64
        -o Dir::State="$PWD/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$PWD/apt")
    mkdir -p apt/lists/partial
    "${apt[@]}" update
    "${apt[@]}" download libunwind8 libunwind-dev liblzma5 liblzma-dev
    for package in ./*_arm64.deb; do
        dpkg-deb --extract "$package" "$sysroot"
    done
    rm -r apt ./*_arm64.deb
}

[[ -d $sysroot ]] || fetch_libunwind
cat >sysroot.ini <<END
[properties]
sys_root = '$sysroot'
pkg_config_libdir = '$sysroot/usr/lib/aarch64-linux-gnu/pkgconfig'

[built-in options]
c_args = ['-idirafter', '$sysroot/usr/include/aarch64-linux-gnu', '-idirafter', '$sysroot/usr/include']
END
[[ -f tree/build.ninja ]] ||
    meson setup tree "$here/../.." --cross-file "$here/aarch64.ini" --cross-file sysroot.ini \
        -Dtools=false -Dexamples=false -Dwerror=true
ninja -C tree

HEAPTAP_BUILD=$native HEAPTAP_AARCH64=$PWD PYTHONDONTWRITEBYTECODE=1 \
    PYTHONPATH=$e2e:$e2e/support:$e2e/stacks \
    "$(command -v pytest-3 || command -v pytest)" -q -ra -p no:cacheprovider \
    -p conftest "$here/test_aarch64.py"
