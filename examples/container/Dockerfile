# Not tested: no container engine has built this file. See docs/containers.md.
#   docker build -f examples/container/Dockerfile -t vpn .

FROM debian:12 AS build
WORKDIR /src
# These two come first, so that a change to the source does not install the tools again.
COPY tests/setup/install.sh tests/setup/packages.txt tests/setup/
RUN tests/setup/install.sh build && apt-get install -y --no-install-recommends dpkg-dev file
COPY . .
RUN cmake --preset release && cmake --build build/release && cpack --config build/release/CPackConfig.cmake

FROM debian:12
# The package names the libraries that this architecture's build needs.
RUN --mount=from=build,source=/src,target=/src \
    apt-get update && apt-get install -y --no-install-recommends /src/vpn_*.deb && rm -rf /var/lib/apt/lists/*
WORKDIR /etc/vpn
ENTRYPOINT ["vpn"]
