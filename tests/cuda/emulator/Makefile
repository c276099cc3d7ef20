# Builds the stand-in driver, and a library for each CUDA source. `make emulator` at the top runs
# this there, and sets OUT and CUDA_INCLUDE.

HERE := tests/cuda/emulator
COMMON := -std=c++20 -O1 -fPIC -MMD -MP -I$(HERE) -Wall -Wextra -Werror
DRIVER_FLAGS := $(COMMON) -Wshadow -Wconversion -isystem $(CUDA_INCLUDE) -fno-semantic-interposition
# The sanitizers only plant calls. They are left out of the link, and checks.cpp answers them.
KERNEL_FLAGS := $(COMMON) -DTENON_EMULATED -Ikernels -Wno-unknown-pragmas -fvisibility=hidden \
    -fno-plt -fno-strict-aliasing -ffp-contract=off -fno-exceptions -fno-threadsafe-statics \
    -fsanitize=thread,alignment -fno-sanitize-recover=all \
    --param=tsan-instrument-func-entry-exit=0

DRIVER := $(patsubst $(HERE)/%.cpp,$(OUT)/%.o,$(wildcard $(HERE)/*.cpp))
MODULES := $(patsubst %.cu,$(OUT)/%.cu.so,$(notdir $(wildcard kernels/*.cu tests/cuda/kernels/*.cu)))
vpath %.cu kernels tests/cuda/kernels

.PHONY: all
.SECONDARY:
.DELETE_ON_ERROR:
all: $(MODULES) $(OUT)/libcuda.so.1

$(OUT)/libcuda.so.1: $(DRIVER)
	$(CXX) -shared -Wl,-soname,libcuda.so.1,-Bsymbolic,-z,nodelete $^ -o $@ -ldl
	@ln -sf libcuda.so.1 $(OUT)/libcuda.so

$(OUT)/%.o: $(HERE)/%.cpp $(OUT)/driver.gch
	$(CXX) $(DRIVER_FLAGS) -include $(OUT)/driver -c $< -o $@

$(OUT)/%.cu.o: %.cu $(OUT)/builtins.gch
	$(CXX) $(KERNEL_FLAGS) -include $(OUT)/builtins -x c++ -c $< -o $@

# Most of a small source's time would go to the standard headers, so they are compiled once.
$(OUT)/driver.gch: $(HERE)/driver.hpp | $(OUT)
	@echo '#include <driver.hpp>' >$(OUT)/driver
	$(CXX) $(DRIVER_FLAGS) -x c++-header $(OUT)/driver -o $@

$(OUT)/builtins.gch: $(HERE)/twins/builtins.cuh | $(OUT)
	@echo '#include <twins/builtins.cuh>' >$(OUT)/builtins
	$(CXX) $(KERNEL_FLAGS) -x c++-header $(OUT)/builtins -o $@

$(OUT)/%.cu.so: $(OUT)/%.cu.o | $(OUT)/libcuda.so.1
	$(CXX) -shared -Wl,-z,defs $< -o $@ $(OUT)/libcuda.so.1

$(OUT):
	@mkdir -p $@

-include $(wildcard $(OUT)/*.d)
