#!/usr/bin/env bash
# usage: make_deb.sh BUILD FOLDER
# Packs what a finished meson build installs into a Debian package in FOLDER. The package has no
# maintainer scripts, so installing it enables and starts nothing.
set -euo pipefail
umask 022

source=$(realpath "$(dirname "$0")/../..")
build=$(realpath "$1")
output=$(realpath "$2")
version=$(meson introspect --projectinfo "$build" |
    python3 -c 'import json, sys; print(json.load(sys.stdin)["version"])')

# The dpkg tools want the layout of a source package.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
root=debian/heaptap
mkdir -p $root/DEBIAN
printf 'Source: heaptap\n\nPackage: heaptap\nArchitecture: any\n' >debian/control

install_files() {
    local manual=$root/usr/share/doc/heaptap
    meson install -C "$build" --quiet --no-rebuild --strip --destdir "$work/$root"
    find $root -name '*.so*' -type f -exec chmod 644 {} +
    find $root -path '*/man/man1/*' -type f -exec gzip -9n {} +

    install -Dm644 "$source/LICENSE" $manual/copyright
    install -m644 "$source/README.md" $manual
    install -Dm644 -t $manual/docs "$source"/docs/*.md
    install -Dm644 -t $manual/docs/images "$source"/docs/images/*
    install -Dm644 -t $manual/docs/examples "$source"/docs/examples/*.{c,h,ml}
    install -Dm644 -t $manual/docs/examples/fleet "$source"/docs/examples/fleet/*
}

# Lets packages that link these libraries depend on this one, and has dpkg run ldconfig.
describe_libraries() {
    find $root -regex '.*\.so\.[0-9]+' -printf '%f\n' | sort |
        sed "s/\.so\./ /; s/$/ heaptap (>= $version)/" >$root/DEBIAN/shlibs
    echo 'activate-noawait ldconfig' >$root/DEBIAN/triggers
}

linked_packages() {
    local binaries libraries
    mapfile -t binaries < <(find $root -type f \( -path '*/bin/*' -o -name '*.so*' \))
    libraries=$(find "$work/$root" -name libheaptap.so -printf %h)
    dpkg-shlibdeps -O --warnings=0 -xheaptap -l"$libraries" "${binaries[@]}" |
        sed 's/^shlibs:Depends=//'
}

# libdebuginfod is loaded with dlopen(), so no binary names it. So is libunwind, but for x86-64.
write_control() {
    local linked
    linked=$(linked_packages)
    [[ $(dpkg --print-architecture) == amd64 ]] || linked+=", libunwind8"
    cat >$root/DEBIAN/control <<END
Package: heaptap
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: ${DEBFULLNAME:-The heaptap authors} <${DEBEMAIL:-root@localhost}>
Installed-Size: $(du -sk --apparent-size $root | cut -f1)
Depends: $linked
Suggests: libdebuginfod1
Section: devel
Priority: optional
Description: sampling heap profiler
 heaptap profiles malloc in unmodified programs, and custom allocators through
 a small API, and shows which call stacks hold the memory. This package has the
 tools, the libraries and the headers.
END
}

install_files
describe_libraries
write_control
(cd $root && find . -path ./DEBIAN -prune -o -type f -printf '%P\0' | sort -z | xargs -0 md5sum) \
    >$root/DEBIAN/md5sums
dpkg-deb --root-owner-group --build $root "$output"
