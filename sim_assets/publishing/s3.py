"""An S3 bucket as a target, through botocore.

Each file goes in one request, so a kill leaves no parts of an upload behind to be paid for. botocore's own messages
can hold the endpoint or a key, so none is passed on.
"""

import base64
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import botocore.session
from botocore import exceptions
from botocore.config import Config

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import FileRecord
from sim_assets.publishing.outgoing import DamagedVersion
from sim_assets.publishing.store import Store, Stored
from sim_assets.publishing.targets import Bucket

MAX_FILE_BYTES = 5 * 2**30
"""The most that S3 takes or copies in one request."""

_HASH = "sha256"
_SET_KEYS = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
_RESUME = "Publish again: what has arrived is kept."
_REMEDIES = {
    "NoSuchBucket": "Create the bucket, or correct its name.",
    "AccessDenied": "Check the credentials, and that they may list, get and put objects there.",
    "InvalidAccessKeyId": "Check AWS_ACCESS_KEY_ID, and AWS_ENDPOINT_URL if the server is not Amazon's.",
    "SignatureDoesNotMatch": "Check AWS_SECRET_ACCESS_KEY.",
    "ExpiredToken": "Renew AWS_SESSION_TOKEN, and publish again.",
    "PermanentRedirect": "Set AWS_REGION to the bucket's region.",
    "AuthorizationHeaderMalformed": "Set AWS_REGION to the bucket's region.",
}


class S3Store(Store):
    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket
        with self._explaining():
            self._client = self._connect()

    def _connect(self) -> Any:
        session = botocore.session.get_session()
        # Off EC2, asking its metadata service only delays the message that there are no credentials.
        if os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() != "false":
            session.get_component("credential_provider").remove("iam-role")
        if session.get_credentials() is None:
            raise SimAssetsError(
                f"{self._bucket}: there are no AWS credentials. {_SET_KEYS} "
                "To use an EC2 instance's role, set AWS_EC2_METADATA_DISABLED=false."
            )
        config = Config(
            connect_timeout=10,
            max_pool_connections=32,
            retries={"mode": "standard"},
            request_checksum_calculation="when_required",  # `upload` gives its own, which more servers take
        )
        try:
            return session.create_client("s3", region_name=os.environ.get("AWS_REGION") or None, config=config)
        except ValueError:
            raise SimAssetsError(
                f"{self._bucket}: the endpoint or the region is not valid. Check AWS_REGION, and that "
                "AWS_ENDPOINT_URL starts with https:// or http://."
            ) from None

    def address(self, key: str) -> str:
        return f"{self._bucket}/{key}"

    def has_any(self, folder: str) -> bool:
        """Consoles show an empty folder as an object with the folder's own key, which does not count."""
        prefix = self._key(f"{folder}/")
        with self._explaining():
            page = self._client.list_objects_v2(Bucket=self._bucket.name, Prefix=prefix, MaxKeys=2)
        return any(entry["Key"] != prefix for entry in page.get("Contents", ()))

    def listing(self, folder: str) -> dict[str, Stored]:
        prefix = self._key(f"{folder}/")
        with self._explaining():
            pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=self._bucket.name, Prefix=prefix)
            return {
                entry["Key"].removeprefix(prefix): Stored(
                    entry["Size"], entry["ETag"], entry["LastModified"].timestamp()
                )
                for page in pages
                for entry in page.get("Contents", ())
                if not entry["Key"].endswith("/")
            }

    def read(self, key: str) -> bytes | None:
        with self._explaining():
            try:
                return self._client.get_object(**self._object(key))["Body"].read()
            except self._client.exceptions.NoSuchKey:
                return None

    def write(self, key: str, data: bytes) -> None:
        with self._explaining():
            self._client.put_object(**self._object(key), Body=data, ContentType="application/json")

    def upload(self, source: Path, key: str, record: FileRecord) -> None:
        """The server refuses what changes on the way. It is given an MD5, since not every one checks a SHA-256."""
        if record.size > MAX_FILE_BYTES:
            raise SimAssetsError(f"{source}: is over 5 GiB, the limit of a file on S3 here. Publish to a folder.")
        checksum = _content_md5(source, record)
        with source.open("rb") as body, self._explaining():
            self._client.put_object(
                **self._object(key), Body=body, ContentMD5=checksum, Metadata={_HASH: record.sha256}
            )

    def duplicate(self, source_key: str, key: str) -> None:
        with self._explaining():
            self._client.copy_object(**self._object(key), CopySource=self._object(source_key))

    def holds(self, key: str, record: FileRecord) -> bool:
        """An object's metadata is written with its content, and goes when another program overwrites it."""
        with self._explaining():
            metadata = self._client.head_object(**self._object(key))["Metadata"]
        return {name.lower(): value for name, value in metadata.items()}.get(_HASH) == record.sha256

    def _key(self, key: str) -> str:
        return self._bucket.prefix + key

    def _object(self, key: str) -> dict[str, str]:
        return {"Bucket": self._bucket.name, "Key": self._key(key)}

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (exceptions.BotoCoreError, exceptions.ClientError) as error:
            raise SimAssetsError(f"{self._bucket}: {_explanation(error)}") from None


def _content_md5(source: Path, record: FileRecord) -> str:
    """Of the very bytes that were seen to match `record`."""
    md5 = hashlib.md5(usedforsecurity=False)
    sha256 = hashlib.sha256()
    with source.open("rb") as file:
        while block := file.read(2**20):
            md5.update(block)
            sha256.update(block)
    if sha256.hexdigest() != record.sha256:
        raise DamagedVersion(source)
    return base64.b64encode(md5.digest()).decode()


def _explanation(error: Exception) -> str:
    kind = type(error).__name__
    if isinstance(error, exceptions.ClientError):
        code = error.response.get("Error", {}).get("Code") or "an error"
        return f"the server answered {code}. {_REMEDIES.get(code, _RESUME)}"
    if isinstance(error, exceptions.PartialCredentialsError):
        return f"the AWS credentials are incomplete. {_SET_KEYS}"
    if isinstance(error, exceptions.ProfileNotFound):
        return "AWS_PROFILE names a profile that does not exist. Correct it, or unset it."
    if isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError):
        return f"the connection failed ({kind}). Check the network and AWS_ENDPOINT_URL. {_RESUME}"
    return f"the AWS client gave up ({kind}). Check its configuration, and any login that it needs."
