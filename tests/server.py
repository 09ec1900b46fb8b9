"""A file server on loopback that takes ranges, counts what it sends, and can fail or answer as an object store.

It runs in a process of its own, since rasterio holds the GIL through some of its requests.
"""

import contextlib
import random
import re
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing import get_context
from multiprocessing.managers import BaseManager
from urllib.parse import parse_qs, unquote, urlsplit

_STORE_ERRORS = {
    "s3": {404: ("NoSuchKey", "The specified key does not exist."), 403: ("AccessDenied", "Access Denied")},
    "gs": {
        404: ("NoSuchKey", "The specified key does not exist."),
        403: ("AccessDenied", "Access denied."),
    },
    "az": {
        404: ("BlobNotFound", "The specified blob does not exist.\nRequestId:1\nTime:2024-01-01T00:00:00Z"),
        403: ("AuthorizationPermissionMismatch", "This request is not authorized to perform this operation."),
    },
}
_BUSY = "SlowDown", "Please reduce your request rate."


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_HEAD(self):
        server, url = self.server, urlsplit(self.path)
        query = parse_qs(url.query)
        name = query.get("id", [unquote(url.path).lstrip("/")])[0]
        path = server.folder / name
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        fault, share = server.draw_fault(name, int(wanted[1]) if wanted else 0)
        if fault == "drop":
            self.close_connection = True
            return
        if server.needs_signature and not query.keys() & {"sig", "token"}:
            fault = 403
        if server.store and not fault and query.keys() & {"delimiter", "list-type", "comp"}:
            self._list(path, query.get("prefix", [""])[0])
            return
        if isinstance(fault, int) or not path.is_file():
            self._refuse(fault if isinstance(fault, int) else server.missing)
            return
        size = path.stat().st_size
        start, stop = (int(wanted[1]), min(size, int(wanted[2] or size) + 1)) if wanted else (0, size)
        if fault == "short" and wanted:  # A reply that is sound, but has less than was asked for.
            stop = start + max(1, int((stop - start) * share))
        headers = {"Content-Length": stop - start, "Accept-Ranges": "bytes"}
        headers |= {"Content-Range": f"bytes {start}-{stop - 1}/{size}"} if wanted else {}
        headers |= {"ETag": f'"{path.stat().st_mtime_ns}"'} if server.has_etags else {}
        self._reply(206 if wanted else 200, headers)
        if self.command == "GET":
            with path.open("rb") as file:
                file.seek(start)
                body = file.read(int((stop - start) * (share if fault == "cut" else 1)))
            server.counts[name] += len(body)
            self.wfile.write(body)
            self.close_connection = fault == "cut"

    do_GET = do_HEAD

    def _list(self, bucket, prefix):
        """A caller who may not list a bucket gets 403 for its missing keys too."""
        if self.server.missing == 403:
            self._refuse(403)
            return
        keys = {
            path.relative_to(bucket).as_posix(): path.stat().st_size for path in bucket.rglob("*") if path.is_file()
        }
        keys = {key: size for key, size in keys.items() if key.startswith(prefix)}
        folders = {prefix + key[len(prefix) :].split("/")[0] + "/" for key in keys if "/" in key[len(prefix) :]}
        whole, file, folder = (
            (
                "<EnumerationResults><Prefix>{}</Prefix><Blobs>{}</Blobs></EnumerationResults>",
                "<Blob><Name>{}</Name><Properties><Content-Length>{}</Content-Length></Properties></Blob>",
                "<BlobPrefix><Name>{}</Name></BlobPrefix>",
            )
            if self.server.store == "az"
            else (
                "<ListBucketResult><Prefix>{}</Prefix>{}</ListBucketResult>",
                "<Contents><Key>{}</Key><Size>{}</Size></Contents>",
                "<CommonPrefixes><Prefix>{}</Prefix></CommonPrefixes>",
            )
        )
        files = (file.format(*pair) for pair in keys.items() if "/" not in pair[0][len(prefix) :])
        self._send_xml(200, whole.format(prefix, "".join([*files, *map(folder.format, folders)])))

    def _refuse(self, status):
        if not self.server.store:
            self._reply(status, {"Content-Length": 0})
            return
        code, message = _STORE_ERRORS[self.server.store].get(status, _BUSY)
        if self.server.needs_signature:
            code, message = "SignatureDoesNotMatch", "The request signature we calculated does not match yours."
        self._send_xml(status, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>")

    def _send_xml(self, status, text):
        body = f'<?xml version="1.0" encoding="UTF-8"?>\n{text}'.encode()
        self._reply(status, {"Content-Type": "application/xml", "Content-Length": len(body)})
        if self.command == "GET":
            self.wfile.write(body)

    def _reply(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *arguments):
        pass


class _Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self, folder):
        self.folder, self.counts = folder, Counter()
        self.configure()
        self.fail()
        return f"http://127.0.0.1:{self.server_port}"

    def configure(self, has_etags=True, needs_signature=False, store=None, missing=404):
        """`store` is s3, gs or az, and `missing` the status for a file that is not there."""
        self.has_etags, self.needs_signature, self.store, self.missing = has_etags, needs_signature, store, missing

    def fail(self, *kinds, rate=1, times=10**9, name="", beyond=-1, seed=0):
        """Each kind is an HTTP status, "drop", "cut" or "short". With none, stop failing."""
        self.faults, self.times, self.random = (kinds, rate, name, beyond), times, random.Random(seed)

    def draw_fault(self, requested, offset):
        """The kind of fault, if any, and the share of the reply that gets through."""
        kinds, rate, name, beyond = self.faults
        if kinds and self.times > 0 and name in requested and offset > beyond and self.random.random() < rate:
            self.times -= 1
            return self.random.choice(kinds), 0.9 * self.random.random()
        return None, 1

    def sent(self, name=None):
        return self.counts[name] if name else sum(self.counts.values())

    def handle_error(self, *details):
        pass


class _Manager(BaseManager):
    pass


_Manager.register("Server", _Server)


@contextlib.contextmanager
def serving():
    with _Manager(ctx=get_context("spawn")) as manager:
        yield manager.Server()
