# make               the libraries and the command, in target/release
# make demo          classify a photo from C; IMAGE=FILE takes your own
# make test          the Rust, C, C++, Python and CUDA tests
# make paddles       install Paddle 2 and 3 in build/, so that make test runs the tests that need them
# make test-neon     the library's Rust tests for 64-bit Arm, under qemu-user
# make test-frameworks  the real frameworks on Tenon; ARGS='-m quick' runs the part that takes seconds
# make test-crate    package the crate, and compile a program against the unpacked copy
# make test-kills    kill the producers and consumers of a sample queue 1,000 times
# make test-soak     serve, train, sample and send for 20 minutes, and check that nothing grows
# make test-calls    seeded sequences of C calls; make test runs them too
# make test-asan     the C and C++ tests under the address sanitizer
# make test-tsan     the same under the race detector, with conda-forge's Rust and its sources
# make fuzz          fuzz each reader and the C API for 10 minutes; fuzz/Makefile says more
# make test-languages  the Go, Node and Java examples, each if its toolchain is there
# make toolchains    install Go, a JDK and clang-format from conda-forge in build/, for those tests
# make test-pythons  install the wheel for the oldest and the newest Python, from conda-forge
# make test-from-source  pip install from git and from the sdist; each compiles Tenon anew
# make test-cuda     the CUDA tests, on the emulator; with GPU=1, on this machine's GPUs
# make gpu-bundle    a folder that runs those tests and the GPU benchmarks with no cargo or network
# make ptx           compile kernels/*.cu to the committed PTX
# make check-ptx     check that the PTX is fresh, and assembles with no spills
# make lint          check formatting, warnings and types
# make header        bring include/tenon.h, its ABI baseline and its reference up to date
# make operators     bring the table of docs/operators.md up to date
# make bench-all     time each kind of work against its peers; benches/Makefile lists the others
# make install       takes PREFIX (/usr/local), LIBDIR (PREFIX/lib) and DESTDIR
# make wheel sdist   the Python packages, in DIST (dist)
# make clean         remove all that was built; the demo's downloads stay

CARGO ?= cargo
PYTHON ?= python3
CFLAGS ?= -O2
PIP_INSTALL := pip install --disable-pip-version-check --no-compile --requirement
C_WARNINGS := -std=c99 -Wall -Wextra -pedantic -Wshadow -Wconversion

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
MAJOR := $(firstword $(subst ., ,$(VERSION)))
PLATFORM := $(shell uname -s)-$(shell uname -m)
RELEASE := $(or $(CARGO_TARGET_DIR),target)/release
COMMAND := $(RELEASE)/tenon
SOURCES := Cargo.toml Cargo.lock build.rs cli/Cargo.toml $(shell find src cli/src kernels -type f)
DEMO_PROGRAMS := build/demo/classify build/demo/stripes

# Has Python use this checkout's package and library.
USE_CHECKOUT = TENON_LIBRARY="$$(realpath "$(RELEASE)/libtenon.so")" PYTHONPATH="$(CURDIR)/bindings/python"
LINK_TENON = $(LDFLAGS) -L"$(RELEASE)" -Wl,-rpath,"$$(realpath "$(RELEASE)")" -ltenon

.PHONY: all demo test test-rust test-c test-python test-neon test-kills lint header install clean
.PHONY: test-frameworks test-soak test-asan test-tsan operators
.PHONY: paddles ptx check-ptx emulator test-cuda gpu-bundle
.PHONY: wheel sdist test-pythons test-from-source test-languages toolchains
.DELETE_ON_ERROR:
# Cargo uses every core by itself.
.NOTPARALLEL:

define BUILD_RELEASE
$(CARGO) build --release --locked
@ln -sf libtenon.so "$(RELEASE)/libtenon.so.$(MAJOR)"
@touch "$(COMMAND)"
endef

all:
	$(BUILD_RELEASE)

# Unlike `all`, this needs no cargo after a build, as in `make && sudo make install`.
$(COMMAND): $(SOURCES)
	$(BUILD_RELEASE)

install: $(COMMAND)
	@packaging/install.sh "$(RELEASE)" $(VERSION)

DIST ?= dist
wheel sdist: build/package-venv/ready
	build/package-venv/bin/python -m hatchling build --target $@ --directory "$(DIST)"

# The path travels in the environment, where neither make nor the shell interprets it.
unexport IMAGE
demo: export TENON_DEMO_IMAGE := $(value IMAGE)
demo: all $(DEMO_PROGRAMS)
	@$(PYTHON) demo/run.py --command="$(COMMAND)" --examples=build/demo --image="$$TENON_DEMO_IMAGE"

$(DEMO_PROGRAMS): build/demo/%: examples-c/%.c include/tenon.h | all
	@mkdir -p $(@D)
	$(CC) $(C_WARNINGS) $(CFLAGS) -Iinclude $< -o $@ $(LINK_TENON)

test: test-rust test-c test-calls test-python test-cuda

paddles: build/paddle2-venv/ready build/paddle3-venv/ready

# The unit tests check for overflow. The rest use the release build, which saves compiling another.
test-rust: all
	$(CARGO) test --locked --lib
	$(CARGO) test --locked --release --bins --test '*'
	$(CARGO) test --locked --release --doc

.PHONY: test-crate
test-crate:
	CARGO="$(CARGO)" packaging/test-crate.sh

test-c: all
	tests/c/run.sh "$(RELEASE)"

test-asan:
	CARGO="$(CARGO)" tests/c/sanitize.sh address

test-tsan: build/rust-sources/bin/cargo
	PATH="$(CURDIR)/$(<D):$$PATH" tests/c/sanitize.sh thread

build/rust-sources/bin/cargo:
	micromamba create --yes --quiet --prefix "$(CURDIR)/build/rust-sources" --channel conda-forge \
	    rust=1.94.0 rust-src=1.94.0

test-python: all $(DEMO_PROGRAMS) build/test-venv/ready build/package-venv/ready
	$(USE_CHECKOUT) build/test-venv/bin/python -m pytest tests/python tests/ffi tests/make

# PyPI's PyTorch brings 5 GB of CUDA libraries. CPU_TORCH=1 takes conda-forge's, which has none,
# and leaves Aidge out.
FRAMEWORKS := build/frameworks-$(if $(CPU_TORCH),cpu,venv)
test-frameworks: all $(FRAMEWORKS)/ready
	$(USE_CHECKOUT) $(FRAMEWORKS)/bin/python -m pytest tests/frameworks $(ARGS)

build/frameworks-cpu/ready: tests/frameworks/graph-requirements.txt
	rm -rf $(@D)
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(@D)" --channel conda-forge \
	    python=3.11 pip numpy 'pytorch=*=cpu_generic*'
	$(@D)/bin/python -m $(PIP_INSTALL) $^
	@touch $@

test-languages: all build/test-venv/ready
	PATH="$(CURDIR)/build/toolchains/bin:$$PATH" \
	    build/test-venv/bin/python -m pytest -rfEs tests/make/languages.py

toolchains: build/toolchains/bin/go
build/toolchains/bin/go:
	micromamba create --yes --quiet --prefix "$(CURDIR)/build/toolchains" --channel conda-forge \
	    go-nocgo openjdk=25 clang-format=21

PYTHONS ?= build/python-3.9/bin/python build/python-3.15/bin/python
test-pythons: all build/test-venv/ready $(PYTHONS)
	TENON_PYTHONS="$$(realpath $(PYTHONS) | paste -sd:)" \
	    build/test-venv/bin/python -m pytest tests/make/test_wheel.py

build/python-%/bin/python:
	micromamba create --yes --quiet --prefix "$(CURDIR)/build/python-$*" --channel conda-forge python=$*

test-from-source: build/test-venv/ready
	build/test-venv/bin/python -m pytest tests/make/from_source.py $(ARGS)

# A virtual environment with NVIDIA's compiler.
CUDA_TOOLS ?= build/cuda-venv
ptx: $(CUDA_TOOLS)/ready
	$(CUDA_TOOLS)/bin/python kernels/compile.py $(ARGS)

check-ptx: $(CUDA_TOOLS)/ready
	$(CUDA_TOOLS)/bin/python kernels/compile.py --check $(ARGS)

emulator: $(CUDA_TOOLS)/ready
	@$(MAKE) --silent --jobs="$$(nproc)" --file=tests/cuda/emulator/Makefile OUT=build/emulator \
	    CUDA_INCLUDE="$$(echo $(CUDA_TOOLS)/lib/*/site-packages/nvidia/cuda_runtime/include)"

USE_DRIVER = $(if $(GPU),,LD_LIBRARY_PATH="$(CURDIR)/build/emulator$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}")
ifneq ($(GPU)$(filter Linux-x86_64,$(PLATFORM)),)
test-cuda: all build/test-venv/ready $(if $(GPU),,emulator)
	$(USE_DRIVER) $(CARGO) test --locked --lib -- --ignored cuda::
	$(USE_DRIVER) $(USE_CHECKOUT) build/test-venv/bin/python -m pytest tests/cuda
else
test-cuda:
	@echo "SKIPPED: the CUDA tests, whose emulator needs Linux on x86-64"
endif

gpu-bundle: all
	packaging/gpu-bundle.sh "$(RELEASE)/libtenon.so" libtenon.so.$(MAJOR) build/gpu-bundle

# Needs qemu-user, an aarch64 gcc and Rust's standard library for the target: either add that with
# rustup, or set NEON_RUST to the prefix of a toolchain that has it.
NEON_SYSROOT ?= /usr/aarch64-linux-gnu
test-neon: export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER ?= aarch64-linux-gnu-gcc
test-neon: export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER ?= qemu-aarch64 -L $(NEON_SYSROOT)
test-neon:
	$(if $(NEON_RUST),PATH="$(NEON_RUST)/bin:$$PATH" )RUSTFLAGS="--cfg emulated $$RUSTFLAGS" \
	    $(CARGO) test --locked --package tenon-rt --lib --target aarch64-unknown-linux-gnu

lint: build/test-venv/ready build/calls/steps.c
	$(CARGO) fmt --all --check
	$(CARGO) fmt --manifest-path fuzz/Cargo.toml --check
	$(CARGO) clippy --locked --all-targets -- -D warnings
	$(CARGO) clippy --manifest-path fuzz/Cargo.toml --locked --no-default-features -- -D warnings
	$(CC) $(C_WARNINGS) -Werror -fsyntax-only -Iinclude examples-c/*.c benches/scheduler.c \
	    $(if $(filter Linux-x86_64,$(PLATFORM)),benches/older_cpu.c)
	build/test-venv/bin/python -m ruff format --check
	build/test-venv/bin/python -m ruff check
	build/test-venv/bin/python -m mypy

header: build/test-venv/ready
	TENON_UPDATE_HEADER=1 $(CARGO) test --locked --package tenon-rt --test header
	build/test-venv/bin/python tools/abi.py
	build/test-venv/bin/python tools/c_reference.py

operators:
	TENON_UPDATE_OPERATORS=1 $(CARGO) test --locked --package tenon-rt --lib ops::manual

test-kills: all build/test-venv/ready
	$(USE_CHECKOUT) build/test-venv/bin/python tests/python/queue_kills.py $(ARGS)

test-soak: all build/test-venv/ready
	$(USE_CHECKOUT) build/test-venv/bin/python tests/python/soak.py $(ARGS)

include benches/Makefile fuzz/Makefile

build/paddle2-venv/ready: tests/python/paddle2-requirements.txt
build/paddle3-venv/ready: tests/python/paddle3-requirements.txt
build/package-venv/ready: packaging/requirements.txt
build/frameworks-venv/ready: tests/frameworks/requirements.txt
build/test-venv/ready: tests/python/requirements.txt
$(CUDA_TOOLS)/ready: kernels/requirements.txt
$(CUDA_TOOLS)/ready build/paddle2-venv/ready build/paddle3-venv/ready build/package-venv/ready \
build/frameworks-venv/ready build/test-venv/ready $(BENCH_ENVIRONMENTS):
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m $(PIP_INSTALL) $^
	@touch $@

clean:
	$(CARGO) clean
	rm -rf build dist fuzz/target bindings/aidge/build
