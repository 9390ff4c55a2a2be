#!/usr/bin/env bash
# Installs the engines that tests/real uses, and makes a base image without an image registry.
set -euo pipefail

cache="${PROCTOR_CI_CACHE:-$HOME/.cache/proctor-ci}"
base=localhost/proctor-base:bookworm
mkdir -p "$cache"

packages=(podman runc bubblewrap mmdebstrap socat iproute2)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
    apt-get update -qq || true  # An unrelated source that is down must not stop the install.
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi

if ! podman image exists "$base"; then
    if [ ! -f "$cache/base.tar" ]; then
        mmdebstrap --quiet --variant=minbase --format=tar \
            --dpkgopt='force-unsafe-io' \
            --dpkgopt='path-exclude=/usr/share/doc/*' \
            --dpkgopt='path-exclude=/usr/share/locale/*' \
            --include=python3,ca-certificates,socat,procps,ripgrep,git \
            bookworm "$cache/base.partial"
        mv "$cache/base.partial" "$cache/base.tar"
    fi
    podman import --quiet \
        --change 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' \
        "$cache/base.tar" "$base"
fi

# Unpacked, not installed: the packages would start a system service and replace any other client.
if [ ! -d "$cache/docker" ]; then
    work="$(mktemp -d)"
    chmod 777 "$work"
    (cd "$work" && { apt-get download -qq docker.io containerd ||
        { apt-get update -qq || true; apt-get download -qq docker.io containerd; }; })
    for package in "$work"/*.deb; do dpkg-deb -x "$package" "$cache/docker.partial"; done
    mv "$cache/docker.partial" "$cache/docker"
    rm -r "$work"
fi

.venv/bin/proctor images build base --base-image "$base"
PYTHONPATH=tests/real/fetchers .venv/bin/proctor images build fetchers:agent
