#!/usr/bin/env bash
# Builds and runs the C and C++ tests and examples against LIBRARY_DIR/libtenon.so.
# Usage: tests/c/run.sh LIBRARY_DIR      CC and CXX choose the compilers.
# With SANITIZER set, as by sanitize.sh, nothing runs under valgrind.
set -uo pipefail

if [[ $# -ne 1 || ! -f $1/libtenon.so ]]; then
    echo "usage: $0 LIBRARY_DIR, a directory with libtenon.so in it" >&2
    exit 2
fi
library=$(cd "$1" && pwd)/libtenon.so
root=$(cd "$(dirname "$0")/../.." && pwd)
header=$root/include/tenon.h
scratch=$(mktemp -d) || exit
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit

# Programs ask the loader for the soname, which cargo makes no link for.
soname=libtenon.so.$(sed -n 's/^#define TENON_VERSION_MAJOR //p' "$header")
ln -s "$library" "$soname"

flags=(-Wall -Wextra -pedantic -Werror -Wshadow -Wconversion -g -pthread "-I$root/include")
read -ra c99 <<<"${CC:-cc} -std=c99"
read -ra cxx17 <<<"${CXX:-c++} -std=c++17"
passed=0 failed=0 skipped=0

# check NAME COMMAND...: one test, or as many as the command prints "ok" lines for.
check() {
    local name=$1 count
    shift
    if "$@" >log 2>&1; then
        count=$(grep -c '^ok ' log)
        passed=$((passed + (count > 0 ? count : 1)))
        echo "passed   $name"
        while read -r _ name; do skip "$name"; done < <(grep '^skipped ' log)
    else
        failed=$((failed + 1))
        echo "FAILED   $name"
        cat log
    fi
}

skip() {
    skipped=$((skipped + 1))
    echo "skipped  $1"
}

# build SOURCE: makes ./program.
build() {
    local compiler=("${c99[@]}")
    [[ $1 == *.cpp ]] && compiler=("${cxx17[@]}")
    rm -f program
    "${compiler[@]}" "${flags[@]}" "$1" "./$soname" "-Wl,-rpath,$scratch" -lm -o program
}

# build_and_run SOURCE EXPECTED ARGUMENTS...: the output must be EXPECTED, unless that is empty.
build_and_run() {
    build "$1" && ./program "${@:3}" | tee output || return
    [[ -z $2 ]] || diff output - <<<"$2"
}

under_valgrind() {
    valgrind --quiet --error-exitcode=1 --fair-sched=try --leak-check=full \
        --errors-for-leak-kinds=definite,indirect --show-leak-kinds=definite,indirect \
        ./program "$@" >/dev/null
}

# check_program SOURCE EXPECTED ARGUMENTS...
check_program() {
    local name=${1#"$root/"}
    check "$name" build_and_run "$@"
    [[ -z ${SANITIZER:-} ]] || return 0
    if command -v valgrind >/dev/null; then
        check "$name under valgrind" under_valgrind "${@:3}"
    else
        skip "$name under valgrind, which is not installed"
    fi
}

# The header's functions, one on each line with its parameters.
declarations() {
    "${c99[@]}" -E -P "$header" | tr -d '\n' | tr ';' '\n' | grep -v typedef |
        grep -o 'tenon_[a-z0-9_]*(.*' | sort
}

exports_are_the_headers_functions() {
    diff <(declarations | cut -d'(' -f1 | sort) \
        <(nm --dynamic --defined-only "$library" | awk '{ print $3 }' | sort)
}

has_its_soname_and_stays_loaded() {
    readelf --dynamic "$library" >dynamic && grep -F "[$soname]" dynamic && grep NODELETE dynamic
}

an_ignored_status_draws_a_warning() {
    printf '#include <tenon.h>\nint main(void) { tenon_graph_create(17, NULL); }\n' >ignored.c
    ! build ignored.c 2>warning && grep unused-result warning
}

# The indented code in a header's opening comment.
opening_example() {
    sed -nE '/These rules hold|^#ifndef/q; s|^//     ||p' "$1"
}

check "tenon.h as C99" "${c99[@]}" "${flags[@]}" -fsyntax-only -x c "$header"
check "tenon.h as C++17" "${cxx17[@]}" "${flags[@]}" -fsyntax-only -x c++ "$header"
check "an ignored status draws a warning" an_ignored_status_draws_a_warning
check "the exports are the header's functions" exports_are_the_headers_functions
check "the library has its soname and stays loaded" has_its_soname_and_stays_loaded

for source in "$root"/tests/c/test_*.c*; do
    check_program "$source" ""
done

check tests/c/guest.c build_and_run "$root/tests/c/guest.c" ""

check "a model for the examples" build_and_run "$root/tests/c/write_model.c" ""
opening_example "$header" >example_in_tenon_h.c
check_program example_in_tenon_h.c $'0\n0\n0'
printf '#include <iostream>\n#include <tenon.hpp>\nint main() {\n%s\n}\n' \
    "$(opening_example "$root/include/tenon.hpp")" >example_in_tenon_hpp.cpp
check_program example_in_tenon_hpp.cpp $'0\n0\n0'
check_program "$root/examples-c/run_onnx.c" "mean: float32 [1, 3, 1, 1]" \
    model.onnx outputs.safetensors input.npy
check_program "$root/examples-c/stripes.c" ""
check_program "$root/examples-c/serve.cpp" "12 answered, 1 too large"
check_program "$root/examples-c/train_cnn.c" "" weights.safetensors
check_program "$root/examples-c/learn_filter.c" \
    $' -1.00  0.00  1.00\n -2.00  0.00  2.00\n -1.00  0.00  1.00'
check_program "$root/examples-c/forked_producer.c" \
    $'batch 0: 0 1 2 3\nbatch 1: 4 5 6 7\nbatch 2: 8 9 10 11'
check_program "$root/examples-c/sample_graph.c" ""
check_program "$root/examples-c/train_graphsage.c" ""
check_program "$root/examples-c/find_edges.cpp" \
    $'..........\n.########.\n.#......#.\n.########.\n..........'
check_program "$root/examples-c/from_fastdeploy.cpp" \
    "output: name=mean, shape=[1, 3, 1, 1], dtype=FDDataType::FP32, mean=1, max=1, min=1" model.onnx
check_program "$root/examples-c/from_cutlass.cpp" \
    $'14 16 16 16 14\n16 19 19 19 16\n14 16 16 16 14'
check_program "$root/examples-c/from_dali.cpp" \
    $'1000 bytes in 1000\n1001 bytes in 1500\n375 bytes in 1500\n374 bytes in 374'

echo "$passed passed, $failed failed, $skipped skipped"
[[ $failed -eq 0 ]]
