# Each target works alone on Debian or Ubuntu with GCC 16 and CMake 4.4: it installs what is missing, builds, and runs.

PACKAGES := binutils ninja-build ccache pkg-config libhwy-dev libprotozero-dev libflatbuffers-dev flatbuffers-compiler \
            libfmt-dev libxxhash-dev libcli11-dev nlohmann-json3-dev libjpeg-dev libpng-dev libsndfile1-dev \
            libtomlplusplus-dev zlib1g-dev ocl-icd-opencl-dev opencl-clhpp-headers libpcre2-dev libutf8proc-dev
BOARD_PACKAGES := libc6-dev libjpeg-dev libpng-dev zlib1g-dev libpcre2-dev libutf8proc-dev
PYTHON_PACKAGES := python3 python3-dev python3-venv
VENVS ?= $(HOME)/.cache/dunnock/venvs
CMAKE := cmake -G Ninja -DCMAKE_CXX_COMPILER_LAUNCHER=ccache $(if $(CI),-DDUNNOCK_WERROR=ON)
# To keep within its half hour, CI lints and sanitizes the inner loops for one instruction set.
FEWER_SETS := -DDUNNOCK_AVX2_ALONE=$(if $(CI),ON,OFF)
CLANG ?= 22
# Clang takes the standard library of the default GCC.
CLANG_CMAKE = -DCMAKE_CXX_COMPILER=clang++-$(CLANG) -DCMAKE_CXX_FLAGS=--gcc-install-dir=$(dir $(shell g++ -print-libgcc-file-name))
CROSS := $(HOME)/.cache/dunnock/aarch64
ARM_ROOT := $(CROSS)/aarch64-conda-linux-gnu/sysroot
JOBS := $(shell nproc)
SOURCES = $(shell find include src cli python tests examples fuzz bench -name '*.c' -o -name '*.cc' -o -name '*.h' -o -name '*.hpp')
export PATH := $(PATH):$(VENVS)/tosa/bin:$(CROSS)/bin
# Without these, ccache passes over all that uses a precompiled header.
export CCACHE_SLOPPINESS := pch_defines,time_macros
# Hugging Face's client overflows on a timeout of over 24 days, which some environments set.
export HF_HUB_ETAG_TIMEOUT := 600
export PYTHONPATH := $(CURDIR)/build/python

.PHONY: all deps python demo wheel deb cross board federated test sanitize threads arm arm_loops fuzz lint format bench clean
.NOTPARALLEL:

all: deps
	$(CMAKE) -B build
	ninja -C build -j $(JOBS) dunnock_cli dunnock_plugins dunnock_libraries

deps:
	@cmake/install_packages.sh $(PACKAGES)

# A virtual environment with the packages of requirements/NAME.txt.
.PRECIOUS: $(VENVS)/%/ready
$(VENVS)/%/ready: requirements/%.txt requirements/build.txt
	@cmake/install_packages.sh $(PYTHON_PACKAGES)
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $<
	touch $@

# Builds the program, and the Python package in build/python.
python: deps $(VENVS)/build/ready
	$(CMAKE) -B build -DDUNNOCK_PYTHON=ON -DPython_EXECUTABLE=$(VENVS)/build/bin/python
	ninja -C build -j $(JOBS) dunnock_cli dunnock_plugins dunnock_libraries _native

wheel: deps $(VENVS)/wheel/ready
	rm -rf build/wheel
	CMAKE_CXX_COMPILER_LAUNCHER=ccache $(VENVS)/wheel/bin/python -m build --wheel --outdir build/wheel
	PATH=$(VENVS)/wheel/bin:$$PATH auditwheel repair --wheel-dir dist build/wheel/*.whl

deb: all
	@cmake/install_packages.sh dpkg-dev file
	cpack --config build/CPackConfig.cmake -B build/deb
	mkdir -p dist && cp build/deb/*.deb dist

# Debian's cross compiler is too old, so this one is conda-forge's.
cross: deps $(CROSS)/ready
$(CROSS)/ready:
	@command -v micromamba >/dev/null || { echo "The cross compiler is installed with micromamba, which is missing." >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(@D) --channel conda-forge 'gxx_impl_linux-aarch64>=15' sysroot_linux-aarch64=2.34
	touch $@

# One static program for any 64-bit Arm board.
board: cross
	@cmake/install_packages.sh $(BOARD_PACKAGES:=:arm64)
	$(CMAKE) -B build/board --toolchain cmake/aarch64.cmake -DDUNNOCK_STATIC=ON
	ninja -C build/board -j $(JOBS) dunnock_cli

demo: python $(VENVS)/demo/ready
	$(VENVS)/demo/bin/python examples/semantic_search.py
	@cmake/install_packages.sh dataset-fashion-mnist
	build/dunnock train examples/fashion_mnist.toml --restart
	$(VENVS)/demo/bin/python examples/sort_clothes.py

federated: python $(VENVS)/test/ready
	@cmake/install_packages.sh dataset-fashion-mnist
	$(VENVS)/test/bin/python examples/federated/on_loopback.py build/federated.onnx

test: python $(VENVS)/test/ready $(VENVS)/tosa/ready
	@cmake/install_packages.sh libgtest-dev pocl-opencl-icd oclgrind
	$(CMAKE) -B build -DDUNNOCK_TESTS=ON
	ninja -C build -j $(JOBS)
	ctest --test-dir build --output-on-failure
	$(VENVS)/test/bin/pytest

sanitize: deps
	@cmake/install_packages.sh libgtest-dev
	$(CMAKE) -B build/sanitize -DDUNNOCK_SANITIZE=ON -DDUNNOCK_TESTS=ON -DDUNNOCK_CLI=OFF -DDUNNOCK_PLUGINS=OFF \
	  $(FEWER_SETS)
	ninja -C build/sanitize -j $(JOBS)
	ctest --test-dir build/sanitize --output-on-failure

threads: deps
	@cmake/install_packages.sh libgtest-dev
	$(CMAKE) -B build/threads -DDUNNOCK_SANITIZE_THREADS=ON -DDUNNOCK_TESTS=ON -DDUNNOCK_CLI=OFF -DDUNNOCK_PLUGINS=OFF
	ninja -C build/threads -j $(JOBS) dunnock_tests
	build/threads/tests/dunnock_tests --gtest_brief=1 --gtest_filter='Team*:Threads*:Session*:Budget*:Trainer*:Decoder*'

arm: cross
	@cmake/install_packages.sh libgtest-dev qemu-user
	$(CMAKE) -B build/arm --toolchain cmake/aarch64.cmake -DDUNNOCK_TESTS=ON -DDUNNOCK_CLI=OFF -DDUNNOCK_PLUGINS=OFF
	ninja -C build/arm -j $(JOBS)
	.ci/check_instruction_sets.sh build/arm aarch64-conda-linux-gnu-
	@# The loader would take the C library that `make board` installs, and then hang at the first thread.
	printf '%s\n' cortex-a53 max,sve=off,sme=off,pauth=off | xargs -P $(JOBS) -I CPU timeout 900 \
	  qemu-aarch64 -L $(ARM_ROOT) -E LD_LIBRARY_PATH=$(ARM_ROOT)/lib64 -cpu CPU build/arm/tests/dunnock_tests --gtest_brief=1

arm_loops: arm $(VENVS)/build/ready
	@cmake/install_packages.sh llvm-$(CLANG)
	LLVM_MCA=llvm-mca-$(CLANG) $(VENVS)/build/bin/python bench/arm_loops.py

# The tests leave their small models and input files as seeds.
SECONDS ?= 600
fuzz: python $(VENVS)/test/ready
	@cmake/install_packages.sh clang-$(CLANG) libclang-rt-$(CLANG)-dev
	$(CMAKE) -B build/fuzz $(CLANG_CMAKE) -DDUNNOCK_SANITIZE=ON -DDUNNOCK_FUZZ=ON
	ninja -C build/fuzz -j $(JOBS) dunnock_fuzz
	DUNNOCK_SEEDS_FOLDER=$(CURDIR)/build/fuzz/seeds $(VENVS)/test/bin/pytest -k "not real_models"
	fuzz/run.sh build/fuzz $(SECONDS) onnx tflite input language

lint: python $(VENVS)/test/ready
	@cmake/install_packages.sh libgtest-dev clang-format-$(CLANG) clang-$(CLANG) clang-tidy-$(CLANG)
	@clang-format-$(CLANG) --dry-run --Werror $(SOURCES)
	$(VENVS)/test/bin/ruff check
	$(VENVS)/test/bin/ruff format --check
	$(VENVS)/test/bin/mypy
	$(VENVS)/test/bin/python .ci/check_includes.py
	.ci/check_instruction_sets.sh build
	$(CMAKE) -B build/tidy $(CLANG_CMAKE) -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON -DDUNNOCK_WERROR=OFF \
	  $(FEWER_SETS) -DDUNNOCK_TESTS=ON -DDUNNOCK_PYTHON=ON -DPython_EXECUTABLE=$(VENVS)/build/bin/python
	ninja -C build/tidy third_party/schema_generated.h
	run-clang-tidy-$(CLANG) -p build/tidy -quiet -hide-progress -j $(JOBS) -config-file .clang-tidy '^(?!.*/nanobind/)'
	clang-tidy-$(CLANG) -p build/tidy --quiet $(filter examples/%.cc fuzz/%.cc,$(SOURCES))
	clang-tidy-$(CLANG) --quiet $(filter %.c,$(SOURCES)) -- -std=c23 -Iinclude

format: $(VENVS)/test/ready
	@cmake/install_packages.sh clang-format-$(CLANG)
	@clang-format-$(CLANG) -i $(SOURCES)
	$(VENVS)/test/bin/ruff format

bench: python $(VENVS)/bench/ready
	$(VENVS)/bench/bin/python bench/run.py $(ARGS)

clean:
	rm -rf build
