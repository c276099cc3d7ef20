# The fuzzers' part of the top Makefile, to be run from there. They need cargo-fuzz and a C++
# compiler. What they gather stays in build/fuzz, and what they find goes in its `faults`.
#
# make fuzz          each fuzzer for FUZZ_SECONDS (600), on FUZZ_JOBS cores (all)
# make fuzz-NAME     one of FUZZERS, below. ARGS go to libFuzzer
#
# They have overflow checks, debug assertions and the address sanitizer. With FUZZ_SANITIZER=none
# they lack the last, and try more inputs in the time.

FUZZERS := onnx pdmodel paddle_json safetensors npy edge_list shape_ranges queue_message calls
FUZZ_SECONDS ?= 600
FUZZ_JOBS ?= $(shell nproc)
FUZZ_SANITIZER ?= address
FUZZ_BUILD := fuzz/target/$(FUZZ_SANITIZER)
FUZZ_PROGRAMS = $(FUZZ_BUILD)/$(shell rustc --print host-tuple)/release
CALLS := $(addprefix fuzz/calls/,draw.c run.c starters.c) build/calls/steps.c

.PHONY: fuzz fuzzers test-calls $(FUZZERS:%=fuzz-%)

fuzz: $(FUZZERS:%=fuzz-%)

# Paddle's two formats have one program, and a folder of inputs each.
$(FUZZERS:%=fuzz-%): fuzz-%: fuzzers build/fuzz/ready
	@mkdir -p build/fuzz/faults
	ASAN_OPTIONS=allocator_may_return_null=1 \
	    $(FUZZ_PROGRAMS)/$(if $(filter pdmodel paddle_json,$*),paddle,$*) build/fuzz/$* \
	    -artifact_prefix=build/fuzz/faults/$*- -max_total_time=$(FUZZ_SECONDS) \
	    -fork=$(FUZZ_JOBS) -timeout=20 -ignore_timeouts=0 -ignore_ooms=0 $(ARGS)

# Sanitizers are not yet a stable feature of rustc.
fuzzers: build/calls/steps.c
	RUSTC_BOOTSTRAP=1 $(CARGO) fuzz build --release --debug-assertions --codegen-units 16 \
	    --sanitizer $(FUZZ_SANITIZER) --target-dir $(FUZZ_BUILD)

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
