VERSION ?= $(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null | sed 's/^v//' | grep . || echo 0.1.0-dev)
# One set of flags for every target, and for the builds that tests start, so that all share compiled packages.
export GOFLAGS += -trimpath -buildvcs=false
# The binary is most of an idle loader's memory. The tag leaves out a template, for whose sake the linker
# would keep every method. Inlining adds 5 MB to Arrow's kernels, which are on no hot path.
GOFLAGS += -tags=grpcnotrace -gcflags=github.com/apache/arrow-go/v18/arrow/compute/...=-l
export CGO_ENABLED := 0
GO_BUILD := go build -ldflags '-s -w -X main.version=$(VERSION)'
LINT_VERSION := 2.12.2
GOLANGCI_LINT := .tools/golangci-lint-$(LINT_VERSION)/bin/golangci-lint
PACKAGES ?= ./...
SEEDS ?= 1000
COMMAND_SEEDS ?= $(shell expr $(SEEDS) / 5)
SCRIPTS ?= $(COMMAND_SEEDS)
FIRST_SEED ?= 1
SOAK_LOG := .tools/soak/$(shell date -u +%Y%m%dT%H%M%SZ)-from-$(FIRST_SEED).log
# The race detector needs cgo.
WITH_RACE := $(if $(findstring -race,$(TESTFLAGS)),CGO_ENABLED=1)
RUNS ?= 3
PREFIX ?= /usr/local
TARGETS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST_FILES := $(sort $(wildcard *.md LICENSE)) docs examples/config examples/dashboards examples/ecs examples/eks examples/iam

.PHONY: build install dist demo test e2e e2e-tools soak bench lint clean

# The static binary, as bin/s3-loader.
build:
	$(GO_BUILD) -o bin/s3-loader ./cmd/s3-loader

install: build
	install -d "$(DESTDIR)$(PREFIX)/bin"
	install -m 755 bin/s3-loader "$(DESTDIR)$(PREFIX)/bin/s3-loader"

# An archive for each of TARGETS, and their checksums. The same source, VERSION and Go release give the same bytes.
dist:
	rm -rf dist
	set -e; for target in $(TARGETS); do \
		os=$${target%/*} arch=$${target#*/}; \
		GOOS=$$os GOARCH=$$arch $(GO_BUILD) -o "dist/s3-loader_$(VERSION)_$${os}_$$arch/s3-loader" ./cmd/s3-loader; \
	done
	go run ./scripts/pack dist $(DIST_FILES)

# The real pipeline against an embedded stream, bucket and lease table. Needs only Go.
demo:
	@echo "Compiling the demo. The first time, this takes a few minutes."
	go run ./examples/demo

# Needs only Go. CI adds TESTFLAGS=-race.
test:
	$(WITH_RACE) go test $(TESTFLAGS) $(PACKAGES)

# The built binary against third-party servers on loopback, then the packages and the deployment examples.
# Needs npm, Python, Java, Maven and micromamba, and root on Linux for the image's test.
e2e: e2e-tools
	go test -tags e2e,grpcnotrace -count=1 -timeout 15m $(TESTFLAGS) ./test/e2e/... ./test/deploy ./test/bench

e2e-tools:
	test/e2e/install.sh
	test/deploy/install.sh

# The fleet simulation, with many seeds. A run that fails, or is cut short, leaves its whole output in SOAK_LOG.
soak:
	@mkdir -p "$(dir $(SOAK_LOG))"
	@echo "Running $(SEEDS) seeds, $(COMMAND_SEEDS) with commands and $(SCRIPTS) scripts, from $(FIRST_SEED), into $(SOAK_LOG)"
	@if $(WITH_RACE) go test ./cmd/s3-loader -count=1 -timeout 0 $(TESTFLAGS) -run OperatorsSteps \
		-first $(FIRST_SEED) -scripts $(SCRIPTS) >"$(SOAK_LOG)" 2>&1 && \
		$(WITH_RACE) go test ./test/sim -v -count=1 -timeout 0 $(TESTFLAGS) -run 'TestFleet$$|TestCommands$$' \
		-first $(FIRST_SEED) -seeds $(SEEDS) -commands $(COMMAND_SEEDS) >>"$(SOAK_LOG)" 2>&1; then \
		grep -E 'fleet_test.go|^ok' "$(SOAK_LOG)"; rm "$(SOAK_LOG)"; \
	else \
		grep -E 'replay with|^ *broken:|^panic|DATA RACE|FAIL' "$(SOAK_LOG)"; echo "The whole output is in $(SOAK_LOG)"; exit 1; \
	fi

# The installed binary's CPU and memory, beside DuckDB's and pyiceberg's, and Bento's and Spark's if BENTO and SPARK are set.
# It fails if a drain or memory passes its bound, or if the binary is worse than the one in BASE. Needs Linux, npm and Python.
bench:
	$(MAKE) install DESTDIR= PREFIX=.tools/bench
	test/e2e/install.sh bench
	go run ./test/bench -loader .tools/bench/bin/s3-loader -base '$(BASE)' -bento '$(BENTO)' -spark '$(SPARK)' -cases '$(CASES)' -runs $(RUNS) $(BENCHFLAGS)

lint: $(GOLANGCI_LINT)
	go vet -tags e2e,grpcnotrace ./...
	$(GOLANGCI_LINT) run

# Ready-made, since compiling it takes minutes.
$(GOLANGCI_LINT):
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(@D:/bin=)" --override-channels --channel conda-forge golangci-lint=$(LINT_VERSION)

clean:
	rm -rf bin dist .tools
