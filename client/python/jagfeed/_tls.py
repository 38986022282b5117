import os
from dataclasses import dataclass
from typing import TypeAlias

from jagfeed import _native

Path: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class Tls:
    """How to connect with TLS. The files are PEM, and are read again when they change.

    Args:
        ca_file: The authority that signed the server's certificate. Default: the system's.
        cert_file: With `key_file`, for a server that asks for a certificate.
        server_name: The name in the server's certificate. Default: the address's host.
    """

    ca_file: Path = ""
    cert_file: Path = ""
    key_file: Path = ""
    server_name: str = ""

    def _to_native(self) -> _native.TlsOptions:
        ca, cert, key = map(os.fspath, (self.ca_file, self.cert_file, self.key_file))
        return _native.TlsOptions(ca, cert, key, self.server_name)
