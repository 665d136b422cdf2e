"""Throwaway networks for testing `vpn` with real devices, sockets and peers. See docs/testing.md."""

from .capture import Capture, Packet
from .host import Host
from .lab import CLIENT_IP, CLIENT_IP6, SERVER_IP, SERVER_IP6, VPN, Lab
from .pki import CLIENT_TLS, SERVER_TLS, client_tls
from .process import READY, Process, Result
from .traffic import Pinger, ping, transfer, transfer_datagrams, wait_for_ping
from .waiting import PATIENCE, wait_until

__all__ = [
    "CLIENT_IP", "CLIENT_IP6", "CLIENT_TLS", "PATIENCE", "READY", "SERVER_IP", "SERVER_IP6", "SERVER_TLS", "VPN",
    "Capture", "Host", "Lab", "Packet", "Pinger", "Process", "Result",
    "client_tls", "ping", "transfer", "transfer_datagrams", "wait_for_ping", "wait_until",
]
