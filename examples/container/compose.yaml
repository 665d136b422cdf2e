# An application whose only way out is a tunnel. Not tested: no container engine has run this file.
# See docs/containers.md.
#   sudo install -D -m 600 work.ovpn /etc/vpn/work.ovpn
#   docker compose up --build

services:
  vpn:
    build:
      context: ../..
      dockerfile: examples/container/Dockerfile
    command: [work.ovpn, --redirect-gateway, --kill-switch, --dns-updown, disable]
    volumes:
      # Root must own it: without CAP_DAC_OVERRIDE, root cannot read another user's private file.
      - type: bind
        source: /etc/vpn/work.ovpn
        target: /etc/vpn/work.ovpn
        read_only: true
    cap_drop: [ALL]
    cap_add: [NET_ADMIN]
    devices: [/dev/net/tun]
    security_opt: ["no-new-privileges:true"]
    read_only: true
    # A read-only root makes resolv.conf read-only too, so pushed servers cannot be set. Without a server here,
    # Docker may pass names to the host's resolver, outside the tunnel.
    dns: [9.9.9.9]
    init: true
    healthcheck:
      # `vpn status` also succeeds while the tunnel is dialing.
      test: [CMD-SHELL, "vpn status work --json | grep -q '\"state\": *\"connected\"'"]
      interval: 5s
      start_period: 60s

  app:
    image: debian:12
    command: [getent, hosts, example.com]
    network_mode: service:vpn
    # With NET_ADMIN or NET_RAW it could get around the kill switch.
    cap_drop: [ALL]
    depends_on:
      vpn:
        condition: service_healthy
        restart: true
