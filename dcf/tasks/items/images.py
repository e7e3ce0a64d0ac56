"""Images in items. Each is held as a data URL, so that a run needs no other file."""

import base64
import io
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

MAX_IMAGE_BYTES = 20 * 1024 * 1024
_ADDRESSES = ("data:image/", "http://", "https://")
_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


def data_url(data: bytes) -> str | None:
    """None unless it is an image. Providers take no BMP or TIFF, so those become PNG."""
    from PIL import Image

    with suppress(OSError, Image.DecompressionBombError):
        image = Image.open(io.BytesIO(data), formats=["PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF"])
        if image.format in ("BMP", "TIFF"):
            image.convert("RGBA").save(converted := io.BytesIO(), "PNG")
            return data_url(converted.getvalue())
        kind = "jpeg" if image.format == "MPO" else str(image.format).lower()
        return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return None


def address_in(value: Any) -> str | None:
    """Of an image as the providers' APIs write one. Raises ValueError for a file's name."""
    match value:
        case str() if value.startswith("data:image/"):
            return value
        case {"type": "image", "source": {"media_type": str(kind), "data": str(data)}}:
            return f"data:{kind};base64,{data}"
        case (
            {"type": "image_url", "image_url": {"url": str(url)} | str(url)}
            | {"type": "input_image", "image_url": str(url)}
            | {"type": "image", "source": {"url": str(url)}}
            | {"type": "image", "image": str(url)}
        ):
            if not url.startswith(_ADDRESSES):
                raise ValueError(f"the image {url:.60} is no URL. Name its field under `images`")
            return url
    return None


def with_images(fields: dict[str, Any], names: Collection[str], folder: Path) -> dict[str, Any]:
    """With the files or addresses that the named fields hold read as images."""

    def image(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(image, value))
        if isinstance(value, dict) and not value.get("bytes"):
            value = value.get("path", value)  # Hugging Face's, in JSON.
        if not isinstance(value, str) or not value:
            return value or None
        if value.startswith(_ADDRESSES):
            return {"type": "image_url", "image_url": {"url": value}}
        path = folder / value.replace("\\", "/")
        if not path.is_file() or path.stat().st_size > MAX_IMAGE_BYTES:
            raise ValueError(f"{path} is no file, or is past {MAX_IMAGE_BYTES >> 20} MB")
        if not (url := data_url(path.read_bytes())):
            raise ValueError(f"{path} is no PNG, JPEG, GIF or WebP image")
        return url

    return fields | {name: image(fields[name]) for name in names if name in fields}


def names_an_image(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, str) and first.lower().endswith(_SUFFIXES) and len(first.split()) < 4
