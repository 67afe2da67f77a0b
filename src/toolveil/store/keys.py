"""The keys folder.

secret.key          derives the keys for look-up tags, hashed placeholders, the vault, held calls and notes
audit-public.pem    originals are sealed to this
private/ID.pem      opens them; a gateway never reads it, and it should be moved off the host
"""

import hashlib
import hmac
import secrets
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from cryptography.exceptions import InvalidTag, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hpke, serialization
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from toolveil import categories
from toolveil.detect.phrases import comparable
from toolveil.errors import ConfigError, StoreError
from toolveil.store.files import sync_folder, write_private

_HPKE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
_PEM = serialization.Encoding.PEM
_PAD_TO = 32
_NONCE_BYTES = 12


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _padded(text: str) -> bytes:
    """Hides the exact length, which alone can tell two names apart."""
    data = _bytes(text) + b"\x80"
    return data + bytes(-len(data) % _PAD_TO)


def _unpadded(data: bytes) -> str:
    return data.rstrip(b"\0")[:-1].decode(errors="surrogatepass")


def key_id(public: X25519PublicKey) -> str:
    return hashlib.sha256(public.public_bytes_raw()).hexdigest()[:16]


def make_audit_key(folder: Path, private_folder: Path | None = None) -> Path:
    """Make a key pair the one that new originals are sealed to. Returns the private half's file."""
    private = X25519PrivateKey.generate()
    path = (private_folder or folder / "private") / f"{key_id(private.public_key())}.pem"
    write_private(path, private.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    public = private.public_key().public_bytes(_PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    write_private(folder / "audit-public.pem", public)
    return path


def load_private_keys(places: Iterable[Path]) -> dict[str, X25519PrivateKey]:
    """By id, from files and from folders of them."""
    found = {}
    for place in places:
        files = sorted(place.glob("*.pem")) if place.is_dir() else [place]
        if not files:
            raise ConfigError(f"there is no .pem file in {place}")
        for file in files:
            try:
                private = serialization.load_pem_private_key(file.read_bytes(), password=None)
            except OSError as error:
                raise ConfigError(f"cannot read {file}: {error.strerror}") from None
            except (ValueError, TypeError, UnsupportedAlgorithm):
                private = None
            if not isinstance(private, X25519PrivateKey):
                raise ConfigError(f"{file} is not a private audit key as toolveil wrote it (unencrypted PEM, X25519)")
            found[key_id(private.public_key())] = private
    return found


def _make_keys(folder: Path) -> None:
    """All files appear at once, so that processes starting together end up with the same keys."""
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=folder.parent))
    try:
        write_private(draft / "secret.key", secrets.token_hex(32).encode())
        make_audit_key(draft)
        draft.rename(folder)
        sync_folder(folder.parent)
    except OSError:
        shutil.rmtree(draft)
        if not (folder / "secret.key").exists():
            raise


class Keyring:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            if not (folder / "secret.key").exists():
                _make_keys(folder)
            self._secret = bytes.fromhex((folder / "secret.key").read_text())
            public = serialization.load_pem_public_key((folder / "audit-public.pem").read_bytes())
        except (OSError, ValueError) as error:
            problem = error.strerror if isinstance(error, OSError) else "a key file is damaged"
            raise ConfigError(f"cannot use the keys in {folder}: {problem}") from None
        if len(self._secret) != 32 or not isinstance(public, X25519PublicKey):
            raise ConfigError(f"cannot use the keys in {folder}: a key file is damaged")
        self._public = public
        self.audit_key_id = key_id(public)

    @property
    def private_key_files(self) -> list[Path]:
        return sorted((self.folder / "private").glob("*.pem"))

    def digest(self, purpose: str, *parts: str) -> bytes:
        """A keyed hash. Each part is prefixed with its length, so that no two lists read alike."""
        message = b"".join(b"%d:%s" % (len(data), data) for data in map(_bytes, (purpose, *parts)))
        return hmac.digest(self._secret, message, "sha256")

    def hashed(self, value: str) -> str:
        return "sha256::" + self.digest("placeholder", value).hex()[:32]

    def tag(self, value: str, category: str) -> str:
        """Finds a value's originals without opening them. A phone's tag is the same with or without its prefix."""
        form = comparable(value, category)
        return self.digest("tag", form[-9:] if category == categories.PHONE and form.isdigit() else form).hex()[:32]

    def seal(self, value: str, call_id: str) -> bytes:
        """Only the private audit key opens this."""
        return _HPKE.encrypt(_padded(value), self._public, info=_bytes(call_id))

    def encrypt(self, text: str, *scope: str) -> bytes:
        """The gateway can read this back, but only under the same scope."""
        nonce = secrets.token_bytes(_NONCE_BYTES)
        return nonce + AESGCM(self.digest("cipher", *scope)).encrypt(nonce, _padded(text), None)

    def decrypt(self, data: bytes, *scope: str) -> str:
        try:
            cipher = AESGCM(self.digest("cipher", *scope))
            return _unpadded(cipher.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], None))
        except (InvalidTag, ValueError):
            raise StoreError("a stored value was altered, or belongs somewhere else") from None


def unseal(sealed: bytes, call_id: str, private: X25519PrivateKey) -> str:
    return _unpadded(_HPKE.decrypt(sealed, private, info=_bytes(call_id)))
