# docs/development.md describes these targets.

# Programs that Debian does not package are kept here, outside the checkout.
export HALFWAY_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/halfway-tools
export PATH := $(PATH):$(HALFWAY_TOOLS)/bin:$(HALFWAY_TOOLS)/conda/bin:/usr/sbin:/sbin

PACKAGES ?= ./...
FUZZTIME ?= 20s
SOAKTIME ?= 20m
SEED ?= 1
AS_ROOT = $(if $(filter 0,$(shell id -u)),,-exec "sudo env 'PATH=$(PATH)' 'GOMODCACHE=$(shell go env GOMODCACHE)'")

.PHONY: build test test-deps lint bench fuzz soak fixtures release clean

build:
	CGO_ENABLED=0 go build -trimpath -o halfway ./cmd/halfway

test: test-deps
	@scripts/test $(TESTFLAGS) $(PACKAGES)

test-deps:
	@scripts/install-test-deps

lint:
	@scripts/install-tool golangci-lint
	golangci-lint run $(PACKAGES) && for module in $$(scripts/nested-modules $(PACKAGES)); do \
		(cd $$module && golangci-lint run ./...) || exit; \
	done

bench: test-deps
	@scripts/install-tool nats-server rabbitmq-server
	CGO_ENABLED=0 go run ./bench $(BENCHFLAGS) $(SUITES)

fuzz:
	@scripts/fuzz $(FUZZTIME) $(PACKAGES)

soak: test-deps
	go test $(AS_ROOT) ./test/soak -count=1 -v -timeout 0 -run TestSoak -duration $(SOAKTIME) -seed $(SEED) -detect-races

fixtures: test-deps
	go test ./test/backup -count=1 -run EveryEarlierFormat -rewrite

release:
	@packaging/release $(TARGETS)

clean:
	rm -rf halfway dist test/js/node_modules
