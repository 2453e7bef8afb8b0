# The operator on a base that holds glibc and a CA bundle, and no shell.
#
# To use a binary that is built already, put it alone in a folder and add `--build-context binary=FOLDER`.

FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --release --package aks-operator

FROM scratch AS binary
COPY --from=build /src/target/release/aks-operator /

FROM gcr.io/distroless/cc-debian12:nonroot
LABEL org.opencontainers.image.title=aks-operator \
      org.opencontainers.image.description="Run Azure Kubernetes Service declaratively" \
      org.opencontainers.image.licenses=Apache-2.0
COPY --from=binary /aks-operator /usr/local/bin/aks-operator
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/aks-operator"]
CMD ["run"]
