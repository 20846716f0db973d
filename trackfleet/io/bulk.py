"""Reads from an object store that are concurrent, ahead of their use, and cheap.

botocore spends longer on a request than decoding an image takes. So listings and whole-object reads on S3 are signed
here and sent through aiohttp, with the address and credentials that botocore has resolved. Nothing here handles a
fault: whatever does not succeed at once comes back as None, and `Storage` asks again in the ordinary way.
"""

import asyncio
import atexit
import hashlib
import hmac
import ssl
import time
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote_plus, urlsplit
from xml.etree import ElementTree

import aiohttp
from botocore.exceptions import ClientError
from botocore.utils import get_environ_proxies
from yarl import URL

WINDOW = 64
"""How many files are fetched ahead. At 30 ms a request, that allows 2,000 a second."""
WINDOW_BYTES = 64 << 20

_BATCH = 8
_NO_BODY = hashlib.sha256().hexdigest()
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=5, sock_read=15)


def fetch_ahead(filesystem: Any, files: Iterable[tuple[str, int]]) -> Generator[bytes | None]:
    """The content of each (URL, size) in turn, from an asynchronous fsspec file system."""
    pending: deque[tuple[Future[list[bytes | None]], int]] = deque()
    pending_bytes = 0
    try:
        for urls, size in _batches(files):
            while pending and (len(pending) * _BATCH >= WINDOW or pending_bytes + size > WINDOW_BYTES):
                future, taken = pending.popleft()
                pending_bytes -= taken
                yield from future.result()
            pending.append((asyncio.run_coroutine_threadsafe(_fetch_all(filesystem, urls), filesystem.loop), size))
            pending_bytes += size
        while pending:
            yield from pending.popleft()[0].result()
    finally:
        for future, _ in pending:
            future.cancel()


def fetch_range(filesystem: Any, url: str, start: int, end: int) -> Future[bytes | None]:
    async def fetch() -> bytes | None:
        with suppress(Exception):
            return await filesystem._cat_file(url, start=start, end=end)
        return None

    return asyncio.run_coroutine_threadsafe(fetch(), filesystem.loop)


def list_s3(filesystem: Any, url: str) -> list[dict[str, Any]] | None:
    """What a folder directly holds, in fsspec's form."""
    return asyncio.run_coroutine_threadsafe(_list(filesystem, url), filesystem.loop).result()


def _batches(files: Iterable[tuple[str, int]]) -> Generator[tuple[list[str], int]]:
    """Waking the event loop's thread costs about as much as a request, so it is given several at a time."""
    urls: list[str] = []
    total = 0
    for url, size in files:
        urls.append(url)
        total += size
        if len(urls) == _BATCH or total * WINDOW >= WINDOW_BYTES * _BATCH:
            yield urls, total
            urls, total = [], 0
    if urls:
        yield urls, total


async def _fetch_all(filesystem: Any, urls: list[str]) -> list[bytes | None]:
    return await asyncio.gather(*(_fetch(filesystem, url) for url in urls))


async def _fetch(filesystem: Any, url: str) -> bytes | None:
    try:
        if not url.startswith("s3://"):
            return await filesystem._cat_file(url)
        name, _, key = url.removeprefix("s3://").partition("/")
        bucket = await _bucket(filesystem, name)
        if not bucket.refuses:
            return await bucket.get(key)
        return await filesystem._cat_file(url, max_concurrency=1)
    except Exception:
        return None


async def _list(filesystem: Any, url: str) -> list[dict[str, Any]] | None:
    name, _, folder = url.removeprefix("s3://").rstrip("/").partition("/")
    prefix = folder and folder + "/"
    query = {"delimiter": "/", "encoding-type": "url", "list-type": "2", "prefix": prefix}
    found: list[dict[str, Any]] = []
    try:
        bucket = await _bucket(filesystem, name)
        while not bucket.refuses and (reply := await bucket.get("", query)):
            page = ElementTree.fromstring(reply)
            space = page.tag.removesuffix("ListBucketResult")
            decode = unquote_plus if page.findtext(space + "EncodingType") == "url" else str
            for item in page.findall(space + "Contents"):
                key, size, tag = (item.findtext(space + field, "") for field in ("Key", "Size", "ETag"))
                found.append({"name": f"{name}/{decode(key)}", "type": "file", "size": int(size), "ETag": tag})
            for item in page.findall(space + "CommonPrefixes"):
                found.append({"name": f"{name}/{decode(item.findtext(space + 'Prefix', ''))}", "type": "directory"})
            if page.findtext(space + "IsTruncated") == "false":
                return found or None
            if not (token := page.findtext(space + "NextContinuationToken")):
                break
            query["continuation-token"] = token
    except Exception:
        return None
    return None


class _Bucket:
    """GET requests under AWS Signature Version 4."""

    def __init__(self, address: str, region: str, credentials: Any, authorities: str | None) -> None:
        parts = urlsplit(address)
        self._origin, self._path = f"{parts.scheme}://{parts.netloc}", parts.path
        self._host = parts.netloc.removesuffix(":443" if parts.scheme == "https" else ":80")
        self._region, self._credentials = region, credentials
        self._proxy = get_environ_proxies(address).get(parts.scheme)
        trust = ssl.create_default_context(cafile=authorities) if authorities else True
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=trust),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=_TIMEOUT,
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding"),
        )
        loop = asyncio.get_running_loop()
        atexit.register(lambda: asyncio.run_coroutine_threadsafe(self._session.close(), loop).result(1))
        self.refuses = False
        """Whether this store wants something that only botocore does."""
        self._has_answered = False

    async def get(self, key: str, query: dict[str, str] | None = None) -> bytes | None:
        path = self._path + quote(key)
        question = "&".join(f"{name}={quote(value, safe='')}" for name, value in sorted((query or {}).items()))
        headers = self._signed(path, question, await self._credentials.get_frozen_credentials())
        address = URL(f"{self._origin}{path}?{question}".removesuffix("?"), encoded=True)
        try:
            async with self._session.get(address, headers=headers, proxy=self._proxy, allow_redirects=False) as reply:
                body = await reply.read()
        except aiohttp.ClientSSLError:
            self.refuses = not self._has_answered
            return None
        if reply.status == 200:
            self._has_answered = True
            return body
        self.refuses = not self._has_answered and reply.status in (301, 307, 400, 403)
        return None

    def _signed(self, path: str, question: str, credentials: Any) -> dict[str, str]:
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        headers = {"host": self._host, "x-amz-content-sha256": _NO_BODY, "x-amz-date": now}
        if credentials.token:
            headers["x-amz-security-token"] = credentials.token
        names, scope = ";".join(headers), f"{now[:8]}/{self._region}/s3/aws4_request"
        lines = "".join(f"{name}:{value}\n" for name, value in headers.items())
        request = hashlib.sha256(f"GET\n{path}\n{question}\n{lines}\n{names}\n{_NO_BODY}".encode()).hexdigest()
        statement = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{request}"
        signature = _signer(credentials.secret_key, scope).copy()
        signature.update(statement.encode())
        proof = f"Credential={credentials.access_key}/{scope}, SignedHeaders={names}, Signature={signature.hexdigest()}"
        return {**headers, "authorization": f"AWS4-HMAC-SHA256 {proof}"}


_buckets: dict[tuple[Any, str], asyncio.Task[_Bucket]] = {}


async def _bucket(filesystem: Any, name: str) -> _Bucket:
    """One for each store and bucket, shared by the requests that wait for it. A failure is not remembered."""
    task = _buckets.get((filesystem, name))
    if task is None or (task.done() and task.exception()):
        task = _buckets[filesystem, name] = asyncio.ensure_future(_find_bucket(filesystem, name))
    return task.result() if task.done() else await asyncio.shield(task)


async def _find_bucket(filesystem: Any, name: str) -> _Bucket:
    client = await filesystem.set_session()
    region = client.meta.region_name
    with suppress(ClientError):  # A role may be allowed to read a folder and not to ask about its bucket.
        region = (await client.head_bucket(Bucket=name)).get("BucketRegion") or region
    example = await client.generate_presigned_url("get_object", Params={"Bucket": name, "Key": "_"})
    credentials = client._get_credentials()
    authorities = filesystem.session.get_config_variable("ca_bundle")
    bucket = _Bucket(example.partition("?")[0].removesuffix("_"), region, credentials, authorities)
    bucket.refuses = credentials is None
    return bucket


@lru_cache(8)
def _signer(secret: str, scope: str) -> hmac.HMAC:
    key = f"AWS4{secret}".encode()
    for part in scope.split("/"):
        key = hmac.digest(key, part.encode(), "sha256")
    return hmac.new(key, digestmod="sha256")
