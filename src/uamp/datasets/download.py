"""Checked downloads, from their pinned address or from a mirror."""

import logging
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pooch
from requests.exceptions import ChunkedEncodingError, RequestException

from uamp.errors import UampError

TIMEOUT_SECONDS = 30


def download(
    url: str, sha256: str, destination: Path, *, mirror: str | None = None, retries: int = 3
) -> None:
    """Put the file at `destination` once its checksum matches. A matching file is not fetched again.

    `mirror` is a folder or an http(s) address that takes the place of the URL's scheme and host.
    """
    source = url if mirror is None else mirror.rstrip("/") + urlsplit(url).path
    remote = urlsplit(source).scheme in ("http", "https")
    if not remote and not Path(source).expanduser().is_file():
        raise UampError(f"the mirror has no file {source}: check the setting `mirror`")
    fetcher = pooch.create(
        destination.parent,
        base_url="",
        registry={destination.name: f"sha256:{sha256}"},
        urls={destination.name: source},
        retry_if_failed=retries if remote else 0,
    )
    pooch.get_logger().setLevel(logging.WARNING)
    transfer = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS) if remote else _copy_local

    def into_new_file(source: str, output: str, fetcher: pooch.Pooch) -> None:
        # Only its owner can read Pooch's temporary file. A new one has the user's usual mode.
        Path(output).unlink()
        transfer(source, output, fetcher)

    try:
        fetcher.fetch(destination.name, downloader=into_new_file)
    except RequestException as error:
        raise UampError(
            f"cannot download {source} ({_reason(error)}). Without a network, run the target `demo`, "
            "or point the setting `mirror` at a folder of the files: --config mirror=DIR"
        ) from None
    except ValueError:
        raise UampError(
            f"{source} does not have the pinned SHA-256 checksum {sha256}, so it was not kept. "
            "It is damaged or has changed: point the setting `mirror` at a good copy"
        ) from None


def _reason(error: RequestException) -> str:
    if error.response is not None:
        return f"HTTP {error.response.status_code}"
    if isinstance(error, ChunkedEncodingError):
        return "the transfer broke off"
    # A stall in mid-file arrives as a ConnectionError, not as a Timeout.
    return f"no data for {TIMEOUT_SECONDS} seconds" if "timed out" in str(error) else type(error).__name__


def _copy_local(source: str, output: str, _: pooch.Pooch) -> None:
    shutil.copyfile(Path(source).expanduser(), output)
