# The build context is a directory that tools/package has written to.
FROM debian:12-slim
COPY farheap_*.deb /tmp/
# The key that the package makes would be the same for everyone who has the image.
RUN apt-get update && apt-get install -y --no-install-recommends /tmp/farheap_*.deb \
    && rm -rf /tmp/farheap_*.deb /var/lib/apt/lists/* /etc/farheap/memserver.key
