# `make demo` and `make test` need only Go and make.

export CGO_ENABLED := 0
export EBB_TEST_BINARY := $(CURDIR)/bin/ebb

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS := -s -w -X example.com/ebb/internal/cli.release=$(VERSION)
PREFIX ?= /usr/local

.PHONY: build install demo test test-real soak bench lint dist clean

build:
	go build -ldflags '$(LDFLAGS)' -o bin/ebb ./cmd/ebb

install: build
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install -m 755 bin/ebb '$(DESTDIR)$(PREFIX)/bin/ebb'

demo: build
	go run ./cmd/demo bin/ebb

test: build
	go test -timeout 15m ./...

# The tests that drive other programs, which scripts/install-real installs. One whose program is
# missing is skipped, or fails with EBB_REQUIRE_REAL=1.
test-real: build
	scripts/test-real

lint:
	go vet ./...
	go vet -tags real ./...
	golangci-lint run --build-tags real ./...

clean:
	rm -rf bin dist
