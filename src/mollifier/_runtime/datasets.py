"""Where data is: the examples in the package, and the public benchmarks."""

import os
import tomllib
from pathlib import Path

from mollifier._runtime.progress import log
from mollifier.errors import MollifierError

_PACKAGE = Path(__file__).parents[1]


def example(name: str) -> Path:
    """The path of a file that ships with the package, such as "forth/sort.jsonl"."""
    return _PACKAGE / "examples" / name


def fetch(name: str) -> Path:
    """The path of a file such as "umls/train.tsv": in `MOLLIFIER_DATA`, or else downloaded."""
    folder = os.environ.get("MOLLIFIER_DATA")
    if folder and (Path(folder) / name).is_file():
        return Path(folder) / name
    sources = _sources()
    if name not in sources:
        raise MollifierError(
            f"{name} has no download address. Set MOLLIFIER_DATA to a folder that holds it."
        )
    return _download(name, *sources[name])


def _sources() -> dict[str, tuple[str, str]]:
    """Each file's address and SHA-256."""
    hosts = tomllib.loads((_PACKAGE / "datasets.toml").read_text("utf-8"))
    return {
        name: (host["base"] + path, checksum)
        for host in hosts.values()
        for name, (path, checksum) in host["files"].items()
    }


def _download(name: str, address: str, checksum: str) -> Path:
    import pooch

    target = Path(pooch.os_cache("mollifier")) / name
    if not target.exists():
        log.info("Downloading %s", name)
    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(pooch.retrieve(address, f"sha256:{checksum}", target.name, target.parent))
    except (OSError, ValueError) as error:
        raise MollifierError(
            f"cannot download {name} from {address}: {error}\n"
            "Set MOLLIFIER_DATA to a folder that holds it."
        ) from None
