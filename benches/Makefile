# The benchmarks' part of the top Makefile, to be run from there. Those whose scripts have options
# take them as ARGS=... docs/performance.md gives the methods.
#
# make bench-all     each kind of work against its peers and its target
# make bench         networks beside ONNX Runtime and OpenVINO
# make bench-NAME    conv, training, segments, scheduler, packer, sampling, graphlearn, queue, edges,
#                    serving or scale
# make bench-aidge   Aidge's schedulers on its CPU backend and on Tenon's
# make bench-gpu-NAME  on a GPU: network beside PyTorch, conv beside cuDNN, or sampling

.PHONY: bench bench-all bench-conv bench-training bench-segments bench-scheduler bench-packer
.PHONY: bench-sampling bench-graphlearn bench-queue bench-edges bench-serving bench-aidge
.PHONY: bench-gpu-network bench-gpu-conv bench-gpu-sampling bench-scale

bench: all build/bench-venv/ready
	$(USE_CHECKOUT) build/bench-venv/bin/python benches/networks.py $(ARGS)

bench-segments: all build/bench-venv/ready
	$(USE_CHECKOUT) build/bench-venv/bin/python benches/segments.py $(ARGS)

bench-serving: all build/bench-venv/ready
	$(USE_CHECKOUT) build/bench-venv/bin/python benches/serving.py $(ARGS)

bench-conv: all build/bench-venv/ready
	$(USE_CHECKOUT) build/bench-venv/bin/python benches/convolution.py $(ARGS)

bench-gpu-network: all build/bench-venv/ready
	$(USE_CHECKOUT) build/bench-venv/bin/python benches/gpu_network.py $(ARGS)

bench-gpu-conv: all build/bench-venv/ready
	$(USE_CHECKOUT) build/bench-venv/bin/python benches/gpu_convolution.py $(ARGS)

bench-gpu-sampling: all build/bench-venv/ready
	$(USE_CHECKOUT) build/bench-venv/bin/python benches/gpu_sampling.py $(ARGS)

bench-training: all build/bench-venv/ready
	$(USE_CHECKOUT) build/bench-venv/bin/python benches/training.py $(ARGS)

bench-queue: all build/graphlearn-venv/ready
	$(USE_CHECKOUT) build/graphlearn-venv/bin/python benches/queues.py $(ARGS)

bench-edges: all build/test-venv/ready
	$(USE_CHECKOUT) build/test-venv/bin/python benches/edge_lists.py $(ARGS)

bench-scale: all build/test-venv/ready
	$(USE_CHECKOUT) build/test-venv/bin/python benches/scale.py

bench-scheduler: all
	@mkdir -p build
	$(CC) $(C_WARNINGS) $(CFLAGS) -Iinclude benches/scheduler.c -o build/bench-scheduler $(LINK_TENON)
	build/bench-scheduler

bench-aidge: all build/aidge-venv/backend
	$(USE_CHECKOUT) build/aidge-venv/bin/python benches/aidge_backend.py $(ARGS)

build/aidge-venv/backend: build/aidge-venv/ready include/tenon.h \
    $(wildcard bindings/aidge/*.py bindings/aidge/src/* bindings/aidge/aidge_backend_tenon/*.py)
	$(@D)/bin/python -m pip install --disable-pip-version-check --no-deps ./bindings/aidge
	@touch $@

bench-packer: all build/test-venv/ready
	$(USE_CHECKOUT) build/test-venv/bin/python benches/packer.py $(ARGS)

# PyPI has no pyg-lib, so it comes from conda-forge, and is left out where there is no micromamba.
PYG_PYTHON ?= $(if $(shell command -v micromamba),build/pyg-env/bin/python)
bench-sampling: all build/sampling-venv/ready $(PYG_PYTHON)
	$(USE_CHECKOUT) build/sampling-venv/bin/python benches/sampling/race.py \
	    --dgl build/sampling-venv/bin/python --pyg "$(PYG_PYTHON)" $(ARGS)

# A peer that cannot be installed costs only its rows.
bench-all: all build/bench-venv/ready
	-@$(MAKE) --silent --keep-going build/bench-venv/ncnn-ready build/sampling-venv/ready $(PYG_PYTHON)
	$(USE_CHECKOUT) build/bench-venv/bin/python benches/table.py \
	    --dgl build/sampling-venv/bin/python --pyg "$(PYG_PYTHON)" $(ARGS)

build/bench-venv/ncnn-ready: benches/ncnn-requirements.txt build/bench-venv/ready
	$(@D)/bin/python -m pip install --disable-pip-version-check --requirement $<
	@touch $@

bench-graphlearn: all build/frameworks-venv/ready build/graphlearn-venv/ready
	$(USE_CHECKOUT) build/frameworks-venv/bin/python benches/sampling/graphlearn.py \
	    --native build/graphlearn-venv/bin/python $(ARGS)

build/pyg-env/bin/python:
	micromamba create --yes --prefix "$(CURDIR)/build/pyg-env" --channel conda-forge \
	    python=3.11 'pyg-lib=0.4.0=cpu*' 'pytorch=2.7.1=cpu*' numpy

build/sampling-venv/ready: benches/sampling/requirements.txt
build/aidge-venv/ready: benches/aidge-requirements.txt
build/graphlearn-venv/ready: benches/graphlearn-requirements.txt
build/bench-venv/ready: benches/requirements.txt
BENCH_ENVIRONMENTS := $(foreach name,sampling aidge graphlearn bench,build/$(name)-venv/ready)
