"""Fetch MNIST once, into the user's cache."""

import os
from pathlib import Path

import pooch

from ..errors import InputError, printable

MIRROR = "https://ossci-datasets.s3.amazonaws.com/mnist/"
RETRIES = 2
CHECKSUMS = {
    "train-images-idx3-ubyte.gz": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte.gz": "md5:d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte.gz": "md5:9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte.gz": "md5:ec29112dd5afa0611ce80d1b7f02629c",
}


def fetch_mnist() -> Path:
    """Return the folder of the four files, having verified each against its checksum."""
    mirror = os.environ.get("TWINPROP_MNIST_URL", MIRROR)
    cache = pooch.create(
        pooch.os_cache("twinprop"),
        mirror,
        registry=CHECKSUMS,
        env="TWINPROP_CACHE",
        retry_if_failed=RETRIES,
    )
    for name in CHECKSUMS:
        try:
            cache.fetch(name)
        except OSError as error:  # All of requests' errors are OSErrors.
            raise InputError(
                printable(
                    f"{name} could not be downloaded from {mirror} to {cache.abspath}: {error}. "
                    "Fetch the four files yourself and name their folder"
                )
            ) from None
        except ValueError as error:
            cause = "it fails its checksum" if "hash" in str(error) else error
            raise InputError(printable(f"{name} from {mirror} was not kept: {cause}")) from None
    return Path(cache.abspath)
