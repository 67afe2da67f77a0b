"""The keys folder.

secret.key          derives the keys for look-up tags, hashed placeholders, the vault, held calls and notes
audit-public.pem    originals are sealed to this
private/ID.pem      opens them; a gateway never reads it, and a server does not start until it has been moved
"""

import hashlib
import re
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterable
from itertools import count
from pathlib import Path
from typing import TypeVar

from cryptography.exceptions import InvalidTag, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hpke, serialization
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC

from toolveil import categories
from toolveil.detect.phrases import comparable
from toolveil.errors import ConfigError, StoreError
from toolveil.support.files import sync_folder, write_private

_HPKE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
_PEM = serialization.Encoding.PEM
_PAD_TO = 32
_NONCE_BYTES = 12
_TAG_BYTES = 16
_WRAPPED_KEY_BYTES = 32 + 32 + _TAG_BYTES  # HPKE's encapsulation, and the call's key
_STATED_ID = re.compile(rb"Key id: (\S+)")
# Nothing; a hash, a trace's id or a UUID; a `traceparent`; the id of a vault that the service made.
_NAMES_NOBODY = re.compile(
    r"|(?:sha256::)?[0-9a-f]{32}|(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
    r"|00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}|vault_[a-p]{24}"
)
ADVICE = "restore them from a backup, and give every gateway the same keys folder (TOOLVEIL_STORE__KEYS)"

Key = TypeVar("Key")


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _padded(text: str) -> bytes:
    """Hides the exact length, which alone can tell two names apart."""
    data = _bytes(text) + b"\x80"
    return data + bytes(-len(data) % _PAD_TO)


def _unpadded(data: bytes) -> str:
    return data.rstrip(b"\0")[:-1].decode(errors="surrogatepass")


def _decrypted(key: bytes, data: bytes) -> str:
    return _unpadded(AESGCM(key).decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], None))


def _wrapping(call_id: str) -> bytes:
    return _bytes(f"call key {call_id}")


def key_id(public: X25519PublicKey) -> str:
    return hashlib.sha256(public.public_bytes_raw()).hexdigest()[:16]


def make_audit_key(folder: Path, private_folder: Path | None = None) -> Path:
    """Make a key pair the one that new originals are sealed to. Returns the private half's file."""
    private = X25519PrivateKey.generate()
    path = (private_folder or folder / "private") / f"{key_id(private.public_key())}.pem"
    write_private(path, private.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    public = private.public_key().public_bytes(_PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    # Any 32 bytes are a public key, so without its id a damaged file would seal originals to nobody.
    write_private(folder / "audit-public.pem", f"Key id: {path.stem}\n".encode() + public)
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


def make_keys_if_absent(folder: Path, private_folder: Path | None = None) -> None:
    """All files appear at once, so that processes starting together end up with the same keys."""
    if folder.exists() and any(folder.iterdir()):
        return
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=folder.parent))
    try:
        write_private(draft / "secret.key", secrets.token_hex(32).encode())
        make_audit_key(draft, private_folder)
        draft.rename(folder)
        sync_folder(folder.parent)
    except OSError:
        shutil.rmtree(draft)
        if not (folder / "secret.key").exists():
            raise


def _read_secret(data: bytes) -> bytes | None:
    secret = bytes.fromhex(data.decode())
    return secret if len(secret) == 32 else None


def _read_public(data: bytes) -> X25519PublicKey | None:
    public, stated = serialization.load_pem_public_key(data), _STATED_ID.match(data)
    if isinstance(public, X25519PublicKey) and (not stated or stated[1].decode() == key_id(public)):
        return public
    return None


def _load(file: Path, read: Callable[[bytes], Key | None]) -> Key:
    problem = "it is damaged"
    try:
        if key := read(file.read_bytes()):
            return key
    except OSError as error:
        problem = error.strerror or problem
    except (ValueError, UnsupportedAlgorithm):
        pass
    raise ConfigError(f"cannot use {file}: {problem}. This store needs its own keys; {ADVICE}")


class Keyring:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._mac = HMAC(_load(folder / "secret.key", _read_secret), SHA256())
        self._public = _load(folder / "audit-public.pem", _read_public)
        self.audit_key_id = key_id(self._public)

    def digest(self, purpose: str, *parts: str) -> bytes:
        """A keyed hash. Each part is prefixed with its length, so that no two lists read alike."""
        mac = self._mac.copy()
        for data in map(_bytes, (purpose, *parts)):
            mac.update(b"%d:%s" % (len(data), data))
        return mac.finalize()

    def hashed(self, value: str) -> str:
        return "sha256::" + self.digest("placeholder", value).hex()[:32]

    def opaque(self, id: str) -> str:
        """A caller's id as it may rest. No detector can rule out a name, so only the forms of random ids stay."""
        return id if _NAMES_NOBODY.fullmatch(id) else self.hashed(id)

    def tag(self, value: str, category: str) -> str:
        """Finds a value's originals without opening them. A phone's tag is the same with or without its prefix."""
        form = comparable(value, category)
        return self.digest("tag", form[-9:] if category == categories.PHONE and form.isdigit() else form).hex()[:32]

    def sealer(self, call_id: str) -> Callable[[str], bytes]:
        """Seals one call's values, under a fresh key that only the private audit key unwraps.

        Each sealed value carries the wrapped key, so it is opened and erased with no regard to the others.
        """
        key = AESGCM.generate_key(256)
        wrapped, cipher, numbers = _HPKE.encrypt(key, self._public, info=_wrapping(call_id)), AESGCM(key), count()

        def seal(value: str) -> bytes:
            nonce = next(numbers).to_bytes(_NONCE_BYTES)
            return wrapped + nonce + cipher.encrypt(nonce, _padded(value), None)

        return seal

    def encrypt(self, text: str, *scope: str) -> bytes:
        """The gateway can read this back, but only under the same scope."""
        nonce = secrets.token_bytes(_NONCE_BYTES)
        return nonce + AESGCM(self.digest("cipher", *scope)).encrypt(nonce, _padded(text), None)

    def decrypt(self, data: bytes, *scope: str) -> str:
        try:
            return _decrypted(self.digest("cipher", *scope), data)
        except (InvalidTag, ValueError):
            raise StoreError("a stored value was altered, or belongs somewhere else") from None


def unseal(sealed: bytes, call_id: str, private: X25519PrivateKey) -> str:
    # Older stores hold values that HPKE itself sealed. Those have no nonce, so their length tells them apart.
    if len(sealed) % _PAD_TO == _TAG_BYTES:
        return _unpadded(_HPKE.decrypt(sealed, private, info=_bytes(call_id)))
    key = _HPKE.decrypt(sealed[:_WRAPPED_KEY_BYTES], private, info=_wrapping(call_id))
    return _decrypted(key, sealed[_WRAPPED_KEY_BYTES:])
