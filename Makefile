PREFIX ?= /usr/local
CARGO ?= cargo
TARGET := $(or $(CARGO_TARGET_DIR),target)
PROFILE ?= release
BINARIES = $(TARGET)/$(patsubst dev,debug,$(PROFILE))
SCRIPTS := .ci/run $(wildcard packaging/*.sh tests/*.sh tests/setup/*.sh tests/vm/*.sh tests/kubernetes/*.sh packaging/chart/files/*.sh tests/e2e/*/*.sh)

.PHONY: build test test-vm test-kubernetes unit e2e soak lint demo bench install deb tarball test-packages
.NOTPARALLEL:
# libbpf is built by a make of its own, which would obey these and install itself elsewhere.
MAKEOVERRIDES :=
unexport DESTDIR PREFIX

build:
	tests/setup.sh build
	$(CARGO) build --profile $(PROFILE)

test: unit e2e

unit:
	tests/setup.sh build
	$(CARGO) test --workspace --exclude agent-box-lab

# T=filter picks tests, and CGROUP=v1 or v2 picks one lab. A cgroup v1 machine otherwise runs both.
CGROUP ?= $(if $(wildcard /sys/fs/cgroup/cgroup.controllers),v2,v1 v2)
# Cargo builds as the caller, and hands the test binary to the lab, which uses sudo if it must.
IN_LAB = $(CARGO) test -p agent-box-lab --config \
	"target.'cfg(unix)'.runner = ['$(abspath $(TARGET))/$1/lab', '--cgroup=$2', '--']"
e2e: $(if $(T),$(if $(findstring install,$(T))$(findstring packages,$(T)),test-packages),test-packages)
	tests/setup.sh test
	$(CARGO) build
	for version in $(CGROUP); do \
		$(call IN_LAB,debug,$$version) --test e2e -- $(T) || exit; \
	done

# The long runs, one at a time on a release build.
soak:
	tests/setup.sh test
	$(CARGO) build --release
	$(call IN_LAB,release,$(firstword $(CGROUP))) --release --test e2e --features soak -- soak::$(T) --test-threads=1 --nocapture

# A real kubelet, API server, etcd and containerd, with the chart.
test-kubernetes:
	tests/setup.sh kubernetes
	$(CARGO) build
	$(call IN_LAB,debug,$(firstword $(CGROUP))) --test kubernetes -- $(T) --test-threads=1

# What the tests of packages install. Another filter than `install` or `packages` does not wait for these.
test-packages:
	tests/setup.sh test
	rm -rf $(TARGET)/debug/dist
	$(MAKE) PROFILE=dev deb tarball install DESTDIR=$(TARGET)/debug/dist/staged PREFIX=/opt/agent-box
	CARGO=$(CARGO) tests/e2e/install/cargo-install.sh $(TARGET) $(TARGET)/debug/dist/cargo

# systemd, AppArmor and SELinux on Debian 12's own kernel, under QEMU.
test-vm:
	tests/setup.sh build
	$(CARGO) build
	$(CARGO) build -p agent-box-lab
	tests/vm.sh

lint:
	tests/setup.sh lint
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets --features agent-box-lab/soak -- -D warnings
	shellcheck -x $(SCRIPTS)
	shellcheck fuzz/run.sh
	CARGO=$(CARGO) tests/dependencies.sh

# F='glob scrub' picks properties, and each runs for FUZZ_SECONDS. libFuzzer needs a C++ compiler.
FUZZ_SECONDS ?= 60
.PHONY: fuzz
fuzz:
	tests/setup.sh build
	CARGO=$(CARGO) fuzz/run.sh $(TARGET) $(FUZZ_SECONDS) $(F)

demo:
	tests/setup.sh demo
	$(CARGO) build
	$(CARGO) build -p agent-box-lab
	$(TARGET)/debug/lab -- tests/demo.sh

# B='requests run --rounds 9' picks what to measure; B=--help lists the choices.
# OPENSHELL and OPENSHELL_RULES name OpenShell's sandbox and its Rego file. crun needs a lab with cgroup v2.
bench:
	tests/setup.sh bench
	$(CARGO) build --release
	$(CARGO) build --release -p agent-box-lab -p agent-box-bench
	$(TARGET)/release/lab -- $(TARGET)/release/bench $(B) \
		$(if $(OPENSHELL),--openshell=$(abspath $(OPENSHELL)) --openshell-rules=$(abspath $(OPENSHELL_RULES))); status=$$?; \
	$(if $(B)$(wildcard /sys/fs/cgroup/cgroup.controllers),,$(TARGET)/release/lab --cgroup=v2 -- $(TARGET)/release/bench run &&) exit $$status

# Root often has no Rust, so `make && sudo make install` installs what the first command built.
BUILD := $(if $(shell command -v $(CARGO)),build)
install: $(BUILD)
	packaging/stage.sh $(BINARIES) "$(DESTDIR)$(PREFIX)"

deb tarball: $(BUILD)
	packaging/pack.sh $@ $(BINARIES) $(BINARIES)/dist $(if $(filter dev,$(PROFILE)),1,9)
