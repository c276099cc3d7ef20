# The fuzzers' part of the top Makefile, to be run from there. They need cargo-fuzz and a C++
# compiler. What they gather stays in build/fuzz, and what they find goes in its `faults`.
#
# make fuzz          each fuzzer for FUZZ_SECONDS (600), on every core
# make fuzz-NAME     one of FUZZERS, below
# make test-calls    seeded sequences of C calls, with no fuzzer

FUZZERS := onnx pdmodel paddle_json safetensors npy edge_list shape_ranges queue_message calls
FUZZ_SECONDS ?= 600
FUZZ_JOBS ?= $(shell nproc)
FUZZ_PROGRAMS = fuzz/target/$(shell rustc --print host-tuple)/release
CALLS := $(addprefix fuzz/calls/,draw.c run.c starters.c) build/calls/steps.c

.PHONY: fuzz fuzzers test-calls $(FUZZERS:%=fuzz-%)

fuzz: $(FUZZERS:%=fuzz-%)

# Paddle's two formats have one program, and a folder of inputs each.
$(FUZZERS:%=fuzz-%): fuzz-%: fuzzers build/fuzz/ready
	@mkdir -p build/fuzz/faults
	$(FUZZ_PROGRAMS)/$(if $(filter pdmodel paddle_json,$*),paddle,$*) build/fuzz/$* \
	    -artifact_prefix=build/fuzz/faults/$*- -max_total_time=$(FUZZ_SECONDS) \
	    -fork=$(FUZZ_JOBS) -timeout=20 -ignore_ooms=0 $(ARGS)

# With overflow checks and the address sanitizer, which is not yet a stable feature of rustc.
fuzzers: build/calls/steps.c
	RUSTC_BOOTSTRAP=1 $(CARGO) fuzz build --release --debug-assertions --codegen-units 16

build/fuzz/ready: | all paddles build/test-venv/ready
	$(USE_CHECKOUT) build/test-venv/bin/python fuzz/seeds.py $(@D)
	@touch $@

test-calls: all build/calls/seeded
	build/calls/seeded 500

build/calls/seeded: fuzz/calls/seeded.c fuzz/calls/calls.h $(CALLS) | all
	$(CC) $(C_WARNINGS) -Werror -Iinclude -Ifuzz/calls $(filter %.c,$^) -o $@ $(LINK_TENON)

build/calls/steps.c: fuzz/calls/generate.py include/tenon.h | build/test-venv/ready
	@mkdir -p $(@D)
	PYTHONPATH=tools build/test-venv/bin/python $< > $@
