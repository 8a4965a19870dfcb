# An image of `ambitgate serve`, from the archives that scripts/release builds or a release offers.
#
#   docker build --file deploy/Dockerfile --tag ambitgate dist

# The command needs nothing of Alpine but its certificates. Probes and init containers use its shell.
FROM alpine:3.22
RUN --mount=type=bind,target=/dist \
    tar -xzf /dist/ambitgate-*-"$(uname -m)"-linux.tar.gz -C /usr/local --strip-components=1 \
    && mkdir -m 700 /var/lib/ambitgate && chown 7420:7420 /var/lib/ambitgate

USER 7420:7420
ENV AMBITGATE_HOME=/var/lib/ambitgate
VOLUME /var/lib/ambitgate
EXPOSE 7420
ENTRYPOINT ["ambitgate"]
# This listens on loopback, as a sidecar does. Otherwise add --listen, and TLS or --plaintext.
CMD ["serve"]
