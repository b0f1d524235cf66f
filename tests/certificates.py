"""An authority, and a certificate of it for a server at 127.0.0.1."""

import datetime
import ipaddress
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

_AUTHORITY = x509.BasicConstraints(True, None)
_ADDRESS = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])


class Certificates:
    """`authority`, `certificate` and `key` are PEM."""

    def __init__(self):
        signer, own = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        self.authority = _signed("authority", signer, signer, [_AUTHORITY])
        self.certificate = _signed("server", own, signer, [_ADDRESS])
        self.key = _pem(own)


def self_signed(age_in_days=0):
    """A certificate as `openssl req -x509` makes it, and its key. It is good for a day."""
    key = ec.generate_private_key(ec.SECP256R1())
    return _signed("authority", key, key, [_AUTHORITY, _ADDRESS], age_in_days), _pem(key)


def of_version_1():
    """A certificate in the oldest format, and its key. No library writes one, so its signature is not valid."""
    key = ec.generate_private_key(ec.SECP256R1())
    der = ssl.PEM_cert_to_DER_cert(_signed("authority", key, key, []))
    # The lengths of the whole and of the signed part come first, and then the version, which 1 leaves out.
    whole, signed = int.from_bytes(der[2:4]), der[6]
    assert (der[:2], der[4:6], der[7:12]) == (b"\x30\x82", b"\x30\x81", b"\xa0\x03\x02\x01\x02")
    der = der[:2] + (whole - 5).to_bytes(2) + der[4:6] + bytes([signed - 5]) + der[12:]
    return ssl.DER_cert_to_PEM_cert(der), _pem(key)


def _pem(key):
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()


def _signed(name, key, signer, extensions, age_in_days=0):
    day = datetime.timedelta(days=1)
    made = datetime.datetime.now(datetime.UTC) - age_in_days * day
    issuer, subject = (x509.Name.from_rfc4514_string(f"CN={it}") for it in ("authority", name))
    builder = x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), made - day, made + day
    )
    for extension in extensions:
        builder = builder.add_extension(extension, False)
    return builder.sign(signer, hashes.SHA256()).public_bytes(Encoding.PEM).decode()
