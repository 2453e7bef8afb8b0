name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yaml

  binary:
    strategy:
      matrix:
        include:
          # Ubuntu 22.04's glibc is older than the image's, so these binaries run in it.
          - {runner: ubuntu-22.04, platform: linux-amd64}
          - {runner: ubuntu-22.04-arm, platform: linux-arm64}
          - {runner: macos-15, platform: darwin-arm64}
    runs-on: ${{ matrix.runner }}
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup default 1.95.0
      - run: cargo build --locked --release --package aks-operator
      - name: Check that the tag, the crate and the chart agree
        run: |
          version=${GITHUB_REF_NAME#v}
          test "$(target/release/aks-operator --version)" = "aks-operator $version"
          grep -Fx "version: $version" charts/aks-operator/Chart.yaml
          grep -Fx "appVersion: $version" charts/aks-operator/Chart.yaml
      - run: tar -czf "aks-operator-$PLATFORM.tar.gz" LICENSE -C target/release aks-operator
      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.platform }}
          path: "*.tar.gz"

  publish:
    needs: [test, binary]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          pattern: binary-*
          path: dist
          merge-multiple: true
      - uses: docker/setup-buildx-action@v3
      - uses: azure/setup-helm@v4
      - name: Sign in to the registry
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          echo "REGISTRY=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_ENV"
      - name: Push the image
        run: |
          image=$REGISTRY/aks-operator:${GITHUB_REF_NAME#v}
          for arch in amd64 arm64; do
            mkdir "$RUNNER_TEMP/$arch"
            tar -xzf "dist/aks-operator-linux-$arch.tar.gz" -C "$RUNNER_TEMP/$arch" aks-operator
            docker buildx build --push --platform "linux/$arch" --build-context "binary=$RUNNER_TEMP/$arch" --tag "$image-$arch" .
          done
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Push the chart, pointing at that image
        run: |
          sed -i -e '/No image is published/d' -e "s|^  repository: .*|  repository: $REGISTRY/aks-operator|" charts/aks-operator/values.yaml
          helm package charts/aks-operator --destination dist
          helm push dist/aks-operator-*.tgz "oci://$REGISTRY/charts"
      - name: Create the release
        run: |
          (cd dist && sha256sum -- * >../SHA256SUMS)
          awk -v version="${GITHUB_REF_NAME#v}" '/^## /{ inside = ($2 == version); next } inside' CHANGELOG.md >notes.md
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file notes.md dist/* SHA256SUMS
