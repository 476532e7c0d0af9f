VERSION ?= $(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null | sed 's/^v//' | grep . || echo 0.1.0-dev)
GO_BUILD := CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'
GOLANGCI_LINT := .tools/golangci-lint-2.15.0/golangci-lint
SEEDS ?= 1000

.PHONY: build demo test e2e soak lint clean

# The static binary, as bin/s3-loader.
build:
	$(GO_BUILD) -o bin/s3-loader ./cmd/s3-loader

# The real pipeline against an embedded stream, bucket and lease table. Needs only Go.
demo:
	go run ./examples/demo

# Needs only Go. CI adds TESTFLAGS=-race.
test:
	go test $(TESTFLAGS) ./...

# The built binary against third-party servers on loopback. Needs npm, Python, Java and Maven.
e2e:
	test/e2e/install.sh
	go test -tags e2e -count=1 -timeout 15m $(TESTFLAGS) ./test/e2e/...

# The fleet simulation, with many seeds.
soak:
	go test ./test/sim -count=1 -timeout 0 -run 'TestFleet$$' -seeds $(SEEDS)

lint: $(GOLANGCI_LINT)
	go vet -tags e2e ./...
	$(GOLANGCI_LINT) run

$(GOLANGCI_LINT):
	GOBIN=$(CURDIR)/$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

clean:
	rm -rf bin dist .tools
