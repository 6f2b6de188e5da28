PREFIX ?= /usr/local
CARGO ?= cargo
TARGET := $(or $(CARGO_TARGET_DIR),target)
SCRIPTS := .ci/run $(wildcard tests/*.sh tests/setup/*.sh)

.PHONY: build test unit e2e lint demo bench install
.NOTPARALLEL:

build:
	tests/setup.sh build
	$(CARGO) build --release

test: unit e2e

unit:
	tests/setup.sh build
	$(CARGO) test --workspace --exclude agent-box-lab

# T=filter picks tests, and CGROUP=v1 or v2 picks one lab. A cgroup v1 machine otherwise runs both.
CGROUP ?= $(if $(wildcard /sys/fs/cgroup/cgroup.controllers),v2,v1 v2)
# Cargo builds as the caller, and hands the test binary to the lab, which uses sudo if it must.
e2e:
	tests/setup.sh test
	$(CARGO) build
	for version in $(CGROUP); do \
		$(CARGO) test -p agent-box-lab --test e2e --config \
			"target.'cfg(unix)'.runner = ['$(abspath $(TARGET))/debug/lab', '--cgroup=$$version', '--']" -- $(T) || exit; \
	done

lint:
	tests/setup.sh lint
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets -- -D warnings
	shellcheck $(SCRIPTS)

demo:
	tests/setup.sh demo
	$(CARGO) build
	$(CARGO) build -p agent-box-lab
	$(TARGET)/debug/lab -- tests/demo.sh

# B='requests run --rounds 9' picks what to measure; B=--help lists the choices.
bench:
	tests/setup.sh bench
	$(CARGO) build --release
	$(CARGO) build --release -p agent-box-lab -p agent-box-bench
	$(TARGET)/release/lab -- $(TARGET)/release/bench $(B)

# Root often has no Rust, so `make && sudo make install` installs what the first command built.
install: $(if $(shell command -v $(CARGO)),build)
	install -D -m 755 -t $(DESTDIR)$(PREFIX)/bin $(TARGET)/release/agent-box \
		$(wildcard $(TARGET)/release/containerd-shim-agent-box-v1)
