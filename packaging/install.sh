#!/usr/bin/env bash
# Installs a finished build, for `make install`: install.sh BUILD_FOLDER VERSION
# PREFIX, LIBDIR and DESTDIR come from the environment.
set -euo pipefail
umask 022

built=$1
version=$2
major=${version%%.*}

# Not every shell expands the tilde of PREFIX=~/folder.
absolute() {
    realpath -ms -- "${1/#\~\//$HOME/}"
}

prefix=$(absolute "${PREFIX:-/usr/local}")
libdir=$(absolute "${LIBDIR:-$prefix/lib}")
staged_prefix=${DESTDIR:-}$prefix
staged_libdir=${DESTDIR:-}$libdir

declare -A values=(
    [VERSION]=$version
    [MAJOR]=$major
    [PREFIX]=${prefix// /\\ }
    [PREFIX_TO_LIBDIR]=$(realpath -ms --relative-to="$prefix" "$libdir")
    [LIBDIR_TO_PREFIX]=$(realpath -ms --relative-to="$libdir" "$prefix")
    # What Rust's standard library needs when it is linked statically.
    [SYSTEM_LIBRARIES]="-lpthread -ldl -lm -lrt -lutil"
)

# Fills in the template that is named after the file to be written.
configure() {
    local text key
    text=$(<"packaging/${1##*/}.in")
    for key in "${!values[@]}"; do
        text=${text//"@$key@"/"${values[$key]}"}
    done
    mkdir -p "${1%/*}"
    printf '%s\n' "$text" >"$1"
}

install -D -m 755 "$built/tenon" "$staged_prefix/bin/tenon"
install -D -m 644 "$built/libtenon.a" "$staged_libdir/libtenon.a"
install -D -m 755 "$built/libtenon.so" "$staged_libdir/libtenon.so.$version"
ln -sf "libtenon.so.$version" "$staged_libdir/libtenon.so.$major"
ln -sf "libtenon.so.$major" "$staged_libdir/libtenon.so"
find include -type f | while read -r header; do
    install -D -m 644 "$header" "$staged_prefix/$header"
done
install -D -m 644 -t "$staged_prefix/share/doc/tenon" LICENSE-APACHE LICENSE-MIT
configure "$staged_libdir/pkgconfig/tenon.pc"
configure "$staged_libdir/cmake/tenon/tenon-config.cmake"
configure "$staged_libdir/cmake/tenon/tenon-config-version.cmake"

echo "Installed Tenon $version in $staged_prefix"
