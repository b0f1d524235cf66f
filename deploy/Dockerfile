# From the repository's root: docker build --file deploy/Dockerfile --tag switchyard .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package switchyard

FROM debian:bookworm-slim
# curl is for the health check, and sqlite3 for copying a ledger that is in use.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl sqlite3 \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner 10001 --group 10001 /data
COPY --from=build /source/target/release/switchyard /usr/local/bin/switchyard
USER 10001:10001
ENV XDG_DATA_HOME=/data
VOLUME /data
EXPOSE 4000
HEALTHCHECK CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:4000/health"]
ENTRYPOINT ["switchyard"]
CMD ["serve", "--config", "/etc/switchyard/routes.toml", "--host", "0.0.0.0", "--log-format", "json"]
