"""TLS to the broker, also for a device that has no idea what day it is."""

import ssl
import time

from tripmark import host
from tripmark.errors import InputError, one_line
from tripmark.messaging.settings import MqttConfig

_NO_CHECK_TIME = 0x200000  # OpenSSL's X509_V_FLAG_NO_CHECK_TIME, which `ssl` does not name.


class _Clockless(ssl.SSLSocket):
    def do_handshake(self, block: bool = False) -> None:
        super().do_handshake(block)
        if ssl.cert_time_to_seconds(str((self.getpeercert() or {})["notAfter"])) < host.EARLIEST_TIME:
            raise ssl.SSLCertVerificationError("certificate verify failed: certificate has expired")


def tls_context(config: MqttConfig) -> ssl.SSLContext:
    """Checks the broker's certificate and host name, against `ca` or else the system's authorities."""
    try:
        context = ssl.create_default_context(cafile=config.ca)
    except OSError as error:
        raise InputError(f"cannot use `ca` {config.ca}: {one_line(error)}") from error
    if time.time() < host.EARLIEST_TIME:  # No certificate is valid yet, and the alerts must get through.
        context.verify_flags |= _NO_CHECK_TIME
        context.sslsocket_class = _Clockless
    if config.certificate:
        try:
            # An empty password makes an encrypted key an error, where OpenSSL would prompt for one.
            context.load_cert_chain(config.certificate, config.certificate_key, password="")
        except OSError as error:
            raise InputError(f"cannot use `certificate` {config.certificate}: {one_line(error)}") from error
    return context
