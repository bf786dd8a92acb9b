# `make demo` and `make test` need only Go and make.

export CGO_ENABLED := 0
export EBB_TEST_BINARY := $(CURDIR)/bin/ebb

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS := -s -w -X example.com/ebb/internal/ui/cli.release=$(VERSION)
PREFIX ?= /usr/local
DIST ?= dist
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
BUILDFLAGS ?= -trimpath

.PHONY: build install demo test test-real test-stores test-race torture soak bench lint dist clean

build:
	go build -ldflags '$(LDFLAGS)' -o bin/ebb ./cmd/ebb

install: build
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install -m 755 bin/ebb '$(DESTDIR)$(PREFIX)/bin/ebb'

demo: build
	go run ./cmd/demo bin/ebb

# The two slowest packages start first. Most others spend their time waiting, so four run at once.
test: build
	go test -timeout 15m -p 4 ./test/e2e ./internal/sim ./...

# The tests that drive other programs, which scripts/install-real installs. One whose program is
# missing is skipped, or fails with EBB_REQUIRE_REAL=1.
test-real: build
	scripts/test-real

# All tests of PostgreSQL, OpenSearch and NATS. `make test-real` leaves the long ones out.
test-stores: build
	EBB_TEST_LONG=1 EBB_REQUIRE_REAL=1 go test -tags real ./test/real/stores -count 1 -timeout 0 -v

# The packages that have goroutines, and the real binary, under the race detector. It needs a C compiler.
test-race:
	scripts/test-race

# A random operator on real programs, under faults. BINARY names another build of ebb to try.
SEQUENCES ?= 300
SEED ?= 1
BINARY ?= $(EBB_TEST_BINARY)
torture: build
	EBB_TEST_BINARY='$(BINARY)' EBB_REQUIRE_REAL=1 go test -tags real ./test/torture -count 1 -timeout 0 -v -sequences $(SEQUENCES) -seed $(SEED)

# Many more simulated runs and real kills than `make test` has time for.
SEEDS ?= 100000
KILLS ?= 200
soak: build
	go test ./internal/sim -run TestSoak -timeout 0 -v -seeds $(SEEDS)
	go test ./test/e2e -run TestEtcdUnderRandomKills -timeout 0 -v -kills $(KILLS)

# Run it on a machine that does nothing else. BENCH picks benchmarks by a pattern.
BENCH ?= .
ONCE := Scale|TenRollouts|Hosts|SlowProbes
THRICE := ColdStart|Processes|Records|Etcd|Failover|Snapshot|HooksGrowth|ValkeyCommands
bench: build
	go test -tags real -p 1 -run '^$$' -bench '$(BENCH)' -skip '$(ONCE)' -benchtime 3x -timeout 0 -v ./bench/...
	go test -tags real -run '^$$' -bench '$(BENCH)' -skip '$(THRICE)' -benchtime 1x -timeout 0 -v ./bench

lint:
	go vet ./...
	go vet -tags real ./...
	golangci-lint run --build-tags real ./...

# Archives, .deb packages and checksums. PLATFORMS=linux/amd64 builds only that one.
dist:
	VERSION='$(VERSION)' LDFLAGS='$(LDFLAGS)' BUILDFLAGS='$(BUILDFLAGS)' PLATFORMS='$(PLATFORMS)' DIST='$(DIST)' scripts/dist

clean:
	rm -rf bin dist
