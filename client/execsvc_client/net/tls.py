"""The client's side of TLS: whom to trust, the handshake, and decrypting out of Ctrl-C's reach."""

import contextlib
import re
import socket
import ssl
import sys
import threading
from queue import SimpleQueue

from execsvc.address import TcpAddress
from execsvc.errors import (
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
)
from execsvc.wire.tls import TlsTransport, in_words, load_authorities, load_identity
from execsvc_client.net import forking
from execsvc_client.net.credentials import Credentials
from execsvc_client.net.greeting import SEND_FLAGS, Line, refusal_in

_PEM_CERTIFICATE = re.compile(f"{ssl.PEM_HEADER}.*?{ssl.PEM_FOOTER}", re.DOTALL)
_HANDSHAKE_READ_BYTES = 2**14
_WRONG_NAME = (62, 64)  # X509_V_ERR_HOSTNAME_MISMATCH and X509_V_ERR_IP_ADDRESS_MISMATCH
_OUT_OF_DATE = (9, 10)  # X509_V_ERR_CERT_NOT_YET_VALID and X509_V_ERR_CERT_HAS_EXPIRED


class ClientTls(TlsTransport):
    """`ssl` runs signal handlers after it has read, and drops the bytes if one of them raises.

    Handlers run only on the main thread, so that thread has a helper decrypt for it.
    """

    def __init__(self, sock: socket.socket, context: ssl.SSLContext, host: str) -> None:
        super().__init__(sock, context, host)
        # The helper may still be at work for a caller that was interrupted.
        self._cipher_lock = threading.RLock()
        self._has_helper = False
        """The daemon starts none for its links to others, since its signal handlers never raise."""
        self._requests: SimpleQueue[threading.Lock | None] = SimpleQueue()

    def start_helper(self) -> None:
        self._has_helper = True
        threading.Thread(target=self._help, name="execsvc decrypting", daemon=True).start()

    def stop_helper(self) -> None:
        self._requests.put(None)

    def shake_hands(self) -> bytes | None:
        """Block until it is done, and return the daemon's certificate."""
        while not self.advance_handshake():
            self._push(SEND_FLAGS)
            if not (data := self._raw.recv(_HANDSHAKE_READ_BYTES)):
                raise UnavailableError("it closed the connection during the TLS handshake")
            self._incoming.write(data)
        return self._cipher.getpeercert(binary_form=True)

    def send_own_records(self) -> None:
        with contextlib.suppress(OSError):
            self._push(SEND_FLAGS)

    def advance_handshake(self) -> bool:
        """Returns whether it is done."""
        # A child must not inherit one of OpenSSL's own locks, held.
        with forking.LOCK, contextlib.suppress(ssl.SSLWantReadError):
            self._cipher.do_handshake()
            return True
        return False

    def _seal(self, data: bytes | bytearray | memoryview) -> None:
        with self._cipher_lock:
            super()._seal(data)

    def _decrypt(self) -> None:
        on_main_thread = threading.get_ident() == threading.main_thread().ident
        if not (on_main_thread and self._has_helper) or sys.is_finalizing():
            self._decrypt_here()
            return
        done = threading.Lock()
        done.acquire()
        self._requests.put(done)
        done.acquire()

    def _decrypt_here(self) -> None:
        with self._cipher_lock:
            super()._decrypt()

    def _help(self) -> None:
        while (done := self._requests.get()) is not None:
            try:
                self._decrypt_here()
            except Exception as error:
                self._end = error
            done.release()


class TlsLine(Line):
    tls: ClientTls

    def __init__(self, sock: socket.socket, address: TcpAddress, credentials: Credentials) -> None:
        super().__init__(sock)
        self._address, self._credentials = address, credentials
        with forking.LOCK:
            self.tls = ClientTls(sock, _context(credentials), address.host)
        self.tls.advance_handshake()
        self.tls.send_own_records()
        self._check_that_it_speaks_tls()
        try:
            certificate = self.tls.shake_hands()
        except ssl.SSLError as error:
            self.tls.send_own_records()  # The alert, for the daemon's log.
            raise self._explain(error) from None
        if credentials.pinned and certificate != _first_certificate(credentials):
            raise UnauthenticatedError(
                f"the daemon at {address} does not show tls_cert {credentials.tls_cert}"
            )

    def write(self, data: bytes) -> None:
        self.tls.send(data, SEND_FLAGS)

    def read(self, limit: int) -> bytes:
        while True:
            try:
                return self.tls.recv(limit)
            except BlockingIOError:
                continue
            except ssl.SSLError as error:
                # Under TLS 1.3, a daemon's verdict on our certificate comes only now.
                raise self._explain(error) from None

    def _check_that_it_speaks_tls(self) -> None:
        """A frame in the clear is from a daemon that has no TLS, or no room for us."""
        if self.socket.recv(1, socket.MSG_PEEK) != b"\0":
            return
        refusal = refusal_in(Line(self.socket).receive())
        if isinstance(refusal, ResourceExhaustedError | UnavailableError):
            raise refusal
        plain = TcpAddress(self._address.host, self._address.port)
        raise FailedPreconditionError(
            f"the daemon at {plain} does not speak TLS; give it tls_cert and tls_key, "
            "or leave tls:// out of the target"
        )

    def _explain(self, error: ssl.SSLError) -> Error:
        daemon, why = f"the daemon at {self._address}", in_words(error).rstrip(".")
        if isinstance(error, ssl.SSLCertVerificationError):
            advice = "name its authority's file with tls_ca (EXECSVC_TLS_CA)"
            if error.verify_code in _WRONG_NAME:
                advice = "connect by a name that the certificate lists"
            elif error.verify_code in _OUT_OF_DATE:
                advice = "renew its tls_cert, or check this machine's clock"
            return UnauthenticatedError(
                f"cannot trust the certificate of {daemon}: {why}; {advice}"
            )
        if "alert" not in why:
            return UnavailableError(f"TLS failed: {why}")
        if self._credentials.tls_cert is None:
            return UnauthenticatedError(
                f"{daemon} needs a client certificate ({why}); "
                "set tls_cert and tls_key (EXECSVC_TLS_CERT, EXECSVC_TLS_KEY)"
            )
        return UnauthenticatedError(
            f"{daemon} refused the client certificate {self._credentials.tls_cert} ({why}); "
            "it must be in date, and signed by the daemon's tls_client_ca"
        )


def _context(credentials: Credentials) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.options |= ssl.OP_NO_RENEGOTIATION
    # So that tls_ca may be an intermediate authority, or the daemon's own certificate.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if credentials.pinned:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif credentials.tls_ca is None:
        context.load_default_certs()
    else:
        load_authorities(context, "tls_ca", credentials.tls_ca)
    if credentials.tls_cert is not None:
        load_identity(context, credentials.tls_cert, credentials.tls_key)
    elif credentials.tls_key is not None:
        raise InvalidArgumentError("tls_key needs tls_cert to be set too")
    return context


def _first_certificate(credentials: Credentials) -> bytes:
    assert credentials.tls_cert is not None
    with open(credentials.tls_cert, encoding="latin-1") as file:
        found = _PEM_CERTIFICATE.search(file.read())
    return ssl.PEM_cert_to_DER_cert(found[0]) if found else b""
