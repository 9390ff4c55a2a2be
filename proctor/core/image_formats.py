"""The image formats that Proctor reads."""

PNG = b"\x89PNG\r\n\x1a\n"
_SIGNATURES = (
    (0, PNG, ".png"),
    (0, b"\xff\xd8\xff", ".jpg"),
    (0, b"GIF8", ".gif"),
    (8, b"WEBP", ".webp"),
    (4, b"ftypavi", ".avif"),
    (0, b"II*\0", ".tiff"),
    (0, b"MM\0*", ".tiff"),
    (0, b"BM", ".bmp"),
)
# Pillow knows more, but some of its other readers start programs such as Ghostscript.
FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "AVIF", "TIFF", "BMP", "PPM", "ICO", "JPEG2000")


def extension(data: bytes) -> str:
    """The file extension, with its dot, that the first bytes call for; `.bin` if none does."""
    return next((suffix for at, magic, suffix in _SIGNATURES if data.startswith(magic, at)), ".bin")
