"""S3, with the conditional requests that fsspec's common calls lack."""

import contextlib
import errno
import functools
from collections.abc import Iterator, Mapping
from typing import IO, Any

from fsspec.asyn import sync

from execsvc_server.files.paths import joined
from execsvc_server.files.remote.block_cache import Version
from execsvc_server.files.remote.store import FOLDER, Changed, Entry, Store, is_plain_name
from execsvc_server.files.root import Info

# One request leaves nothing behind even if the daemon is killed, but S3 ends it at 5 GiB.
LARGEST_SINGLE_UPLOAD = 5 * 10**9
PART_BYTES = 2**26
_MOST_PARTS = 10_000


class S3Store(Store):
    def __init__(
        self, root: str, kind: Any, url: str, options: Mapping[str, Any], timeout: float
    ) -> None:
        patience = {
            "connect_timeout": timeout / 3,
            "read_timeout": timeout,
            "retries": {"total_max_attempts": 3, "mode": "standard"},
        }
        config = patience | options.get("config_kwargs", {})
        super().__init__(root, kind, url, {**options, "config_kwargs": config})
        self._bucket, _, self._top = self._prefix.partition("/")

    @functools.cached_property
    def fs(self) -> Any:
        fs = super().fs
        fs.retries = 1  # botocore tries again itself, and unlike s3fs rewinds an upload first.
        return fs

    def entry(self, path: str) -> Entry:
        if path:
            with contextlib.suppress(FileNotFoundError):
                head = self._request("head_object", path)
                return _file(head, head["ContentLength"])
        page = next(self._pages(path, MaxKeys=1))
        if path and not page.get("Contents"):
            raise FileNotFoundError(path)
        return FOLDER

    def entries(self, path: str) -> dict[str, Entry]:
        found, skipped = {}, len(self._folder_key(path))
        for page in self._pages(path, Delimiter="/"):
            for each in page.get("CommonPrefixes", ()):
                found[each["Prefix"][skipped:-1]] = FOLDER
            for each in page.get("Contents", ()):
                found[each["Key"][skipped:]] = _file(each, each["Size"])
        if not found and self.entry(path) != FOLDER:
            raise NotADirectoryError(path)
        return {name: entry for name, entry in found.items() if is_plain_name(name)}

    def tree(self, path: str) -> dict[str, Entry]:
        skipped = len(self._folder_key(path))
        objects = (each for page in self._pages(path) for each in page.get("Contents", ()))
        found = {each["Key"][skipped:]: _file(each, each["Size"]) for each in objects}
        return {key: each for key, each in found.items() if all(map(is_plain_name, key.split("/")))}

    def fetch(self, path: str, version: Version, start: int, end: int) -> bytes:
        wanted = f"bytes={start}-{end - 1}"
        try:
            answer = self._request("get_object", path, Range=wanted, IfMatch=version.tag)
        except OSError as error:
            if _status_of(error) in (412, 416):
                raise Changed from None
            raise
        data: bytes = sync(self.fs.loop, _body_of, answer)
        # Not every server that speaks S3 heeds the condition.
        if answer.get("ETag") != version.tag or len(data) != end - start:
            raise Changed
        return data

    def upload(self, path: str, file: IO[bytes], size: int, exclusive: bool) -> None:
        condition = {"IfNoneMatch": "*"} if exclusive else {}
        try:
            if size <= LARGEST_SINGLE_UPLOAD:
                self._request("put_object", path, Body=file if size else b"", **condition)
            else:
                self._upload_in_parts(path, file, size, condition)
        except OSError as error:
            if _status_of(error) == 412:
                raise FileExistsError(path) from None
            raise

    def make_folder(self, path: str) -> None:
        """An empty object whose key ends in a slash, as S3's own console makes."""
        self._request("put_object", path + "/", Body=b"")

    def remove_file(self, path: str) -> None:
        self._request("delete_object", path)

    def remove_folder(self, path: str) -> None:
        keys = [each["Key"] for each in next(self._pages(path, MaxKeys=2)).get("Contents", ())]
        if keys != [self._folder_key(path)]:
            raise OSError(errno.ENOTEMPTY, "not empty")
        self._request("delete_object", path + "/")

    def _upload_in_parts(
        self, path: str, file: IO[bytes], size: int, condition: Mapping[str, str]
    ) -> None:
        upload = self._request("create_multipart_upload", path)["UploadId"]
        request = functools.partial(self._request, path=path, UploadId=upload)
        read_part = functools.partial(file.read, max(PART_BYTES, size // _MOST_PARTS + 1))
        try:
            parts = []
            for number, data in enumerate(iter(read_part, b""), 1):
                tag = request("upload_part", PartNumber=number, Body=data)["ETag"]
                parts.append({"PartNumber": number, "ETag": tag})
            request("complete_multipart_upload", MultipartUpload={"Parts": parts}, **condition)
        except BaseException:
            with contextlib.suppress(Exception):
                request("abort_multipart_upload")
            raise

    def _folder_key(self, path: str) -> str:
        return (key := joined(self._top, path)) and key + "/"

    def _request(self, method: str, path: str, **fields: Any) -> Any:
        return self._call(method, Key=joined(self._top, path), **fields)

    def _call(self, method: str, **fields: Any) -> Any:
        return self.fs.call_s3(method, self.fs.req_kw, Bucket=self._bucket, **fields)

    def _pages(self, path: str, **fields: Any) -> Iterator[Any]:
        while True:
            page = self._call("list_objects_v2", Prefix=self._folder_key(path), **fields)
            yield page
            if not page.get("IsTruncated"):
                return
            fields["ContinuationToken"] = page["NextContinuationToken"]


async def _body_of(answer: Any) -> Any:
    try:
        return await answer["Body"].read()
    finally:
        answer["Body"].close()


def _file(described: Mapping[str, Any], size: int) -> Entry:
    return Entry(Info("file", size, described["LastModified"].timestamp()), described.get("ETag"))


def _status_of(error: OSError) -> int | None:
    response = getattr(error.__cause__, "response", None) or {}
    status: int | None = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return status
