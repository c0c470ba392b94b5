"""How large a picture may be. A small file can claim any size, so this is checked before anything is decoded."""

MAX_IMAGE_SIDE = 16384
MAX_IMAGE_PIXELS = 8192 * 4096


class TooLarge(Exception):
    """The message continues a sentence that starts with the file's name."""


def require_size(width: int, height: int) -> None:
    """Raises TooLarge for a picture that is over either limit."""
    if max(width, height) > MAX_IMAGE_SIDE or width * height > MAX_IMAGE_PIXELS:
        raise TooLarge(
            f"is {width:,} × {height:,} pixels, but the limit is {MAX_IMAGE_SIDE:,} on a side "
            f"and {MAX_IMAGE_PIXELS:,} in all"
        )
