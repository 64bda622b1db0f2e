"""Keys and certificates. Keys are ECDSA in OpenSSH's format, as Flower's own tools expect."""

import ipaddress
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat

from fairhold.errors import InputError

PrivateKey = ec.EllipticCurvePrivateKey
PublicKey = ec.EllipticCurvePublicKey

VALIDITY = timedelta(days=5 * 365)
_HOW = "Make one with: ssh-keygen -t ecdsa -b 384 -N '' -f site.key"


def new_key() -> PrivateKey:
    """A key on the curve P-384."""
    return ec.generate_private_key(ec.SECP384R1())


def sign(key: PrivateKey, message: bytes) -> bytes:
    """The key's signature of a message."""
    return key.sign(message, ec.ECDSA(hashes.SHA256()))


def is_signed(key: PublicKey, message: bytes, signature: bytes) -> bool:
    """Whether this key's owner signed the message."""
    try:
        key.verify(signature, message, ec.ECDSA(hashes.SHA256()))
    except InvalidSignature:
        return False
    return True


def private_bytes(key: PrivateKey, form: PrivateFormat = PrivateFormat.OpenSSH) -> bytes:
    """The contents of a private key's file."""
    return key.private_bytes(Encoding.PEM, form, serialization.NoEncryption())


def public_bytes(key: PublicKey) -> bytes:
    """The contents of a public key's file."""
    return key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH) + b"\n"


def read_private_key(path: Path) -> PrivateKey:
    """The key in a file that `ssh-keygen` or `private_bytes` wrote."""
    contents = _read(path)
    try:
        key = serialization.load_ssh_private_key(contents, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, PrivateKey):
        raise InputError(f"{path} is not an ECDSA private key without a passphrase. {_HOW}")
    return key


def read_public_key(path: Path) -> PublicKey:
    """The key in a file that `ssh-keygen` or `public_bytes` wrote."""
    contents = _read(path)
    try:
        key = serialization.load_ssh_public_key(contents)
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, PublicKey):
        raise InputError(f"{path} is not an ECDSA public key in OpenSSH's format. {_HOW}")
    return key


def write_secret(path: Path, contents: bytes) -> None:
    """Write a new file that only its owner can read."""
    path.touch(mode=0o600, exist_ok=False)
    path.write_bytes(contents)


@dataclass(frozen=True)
class Certificates:
    """A server's certificate and key, and the authority that signed it, as PEM."""

    authority: bytes
    server: bytes
    server_key: bytes


def issue_certificates(host: str) -> Certificates:
    """Certify `host` and loopback. The authority's key is dropped, so it can sign nothing else."""
    authority_key, server_key = new_key(), new_key()
    issuer = _name("fairhold authority")
    now = datetime.now(UTC)

    def certify(subject: x509.Name, key: PrivateKey, extension: x509.ExtensionType) -> bytes:
        is_authority = key is authority_key
        signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key())
        builder = (
            x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + VALIDITY)
            .add_extension(x509.BasicConstraints(is_authority, None), critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .add_extension(signer, critical=False)
            .add_extension(extension, critical=is_authority)
        )
        return builder.sign(authority_key, hashes.SHA384()).public_bytes(Encoding.PEM)

    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    hosts = x509.SubjectAlternativeName(map(_host_name, dict.fromkeys([host, "127.0.0.1"])))
    return Certificates(
        certify(issuer, authority_key, signs_certificates),
        certify(_name("fairhold coordinator"), server_key, hosts),
        private_bytes(server_key, PrivateFormat.PKCS8),
    )


def _read(path: Path) -> bytes:
    with suppress(FileNotFoundError):
        if path.is_file():
            return path.read_bytes()
    raise InputError(f"There is no key at {path}.")


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
