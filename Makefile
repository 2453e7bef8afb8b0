SHELL := bash
.SHELLFLAGS := -euo pipefail -c

BIN := $(or $(CARGO_TARGET_DIR),target)/debug
CHART := charts/aks-operator
IMAGE ?= aks-operator:$(shell sed -n 's/^appVersion: //p' $(CHART)/Chart.yaml)

# A program from PATH, or else its pinned build from conda-forge.
tool = "$$($(BIN)/aks-sandbox which $(1))"

# What kustomize installs is the chart with its default values.
render_default = { echo '\# Generated from $(CHART) by `make generate`.'; \
	$(call tool,helm) template aks-operator $(CHART) --namespace aks-operator-system --set crds.install=false \
	| sed -e '/^\# Source:/d' -e '/managed-by: Helm/d' -e '/^$$/d'; }

.PHONY: build test lint generate demo image

build:
	cargo build --locked

## Every check and every test.
test: lint
	cargo test --locked

lint: build
	cargo fmt --all --check
	cargo clippy --locked --all-targets -- -D warnings
	$(BIN)/aks-operator generate --dir . --check
	diff -r --exclude=Kustomization crds $(CHART)/files/crds
	$(render_default) | diff -u config/default/operator.yaml -
	$(call tool,helm) lint --strict --quiet $(CHART)
	shellcheck=$(call tool,shellcheck); \
	"$$shellcheck" .ci/run $$(find . -name target -prune -o -name '*.sh' -print); \
	$(call tool,actionlint) -shellcheck "$$shellcheck" .github/workflows/*.yaml config/github/*.yaml
	$(call tool,cargo-deny) --locked check bans licenses sources

## The CRDs, the reference pages and config/default. The chart gets a copy of the CRDs, since Flux drops symbolic links.
generate: build
	$(BIN)/aks-operator generate --dir .
	rm -rf $(CHART)/files/crds && mkdir $(CHART)/files/crds && cp crds/*.yaml $(CHART)/files/crds
	$(render_default) > config/default/operator.yaml

## A tour against a simulated Azure. It needs no account.
demo: build
	@$(BIN)/aks-sandbox demo --dir $(BIN)/../demo

image:
	docker build --tag $(IMAGE) .

.PHONY: conformance e2e-azure

## The Azure CLI and Terraform against the simulator, beside the operator. The first run installs them.
conformance: build
	cargo test --locked --test conformance -- --ignored

## The core scenarios and probes in your own subscription, at your cost. `ARGS=--help` lists the settings.
e2e-azure: build
	@AKS_TEST_TIMEOUT=3600 $(BIN)/aks-e2e-azure $(ARGS)

.PHONY: bench

## Fleets of up to 5,000 clusters, beside Terraform. It takes over an hour; `ARGS=--help` shows how to run a part.
bench:
	cargo build --locked --release --bin aks-operator --bin aks-bench
	$(BIN)/../release/aks-bench --dir $(BIN)/../bench $(ARGS)

.PHONY: soak

## Random histories on 50 clusters, until 10,000 faults have struck. SOAK_SEED picks the first; see docs/verification.md.
soak: build
	cargo test --locked --test soak -- --ignored --nocapture
