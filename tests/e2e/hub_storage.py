"""The stand-in Hub's LFS storage. Like S3, it is another origin, and refuses a token."""

import hashlib
import os
from pathlib import Path

from hub_server import Reply, Server, refusal


class Storage:
    part_size = 64 << 10

    def __init__(self, hub, folder: Path):
        self.folder = folder
        self.uploads = {}
        folder.mkdir()
        routes = [("PUT", r"/parts/(\w+)/(\d+)", self.put), ("GET", r"/objects/(\w+)", self.get)]
        self.server = Server(hub, routes)

    def has(self, oid):
        return (self.folder / oid).exists()

    def begin(self, oid, size, hub_url):
        """The "upload" action of a batch's answer."""
        upload = os.urandom(8).hex()
        self.uploads[upload] = {"oid": oid, "size": size, "etags": {}}
        (self.folder / upload).touch()
        urls = {
            f"{number:05}": f"{self.server.url}/parts/{upload}/{number}?signature=secret"
            for number in range(1, -(-size // self.part_size) + 1)
        }
        if len(urls) == 1:
            return {"href": urls["00001"]}
        header = {"chunk_size": str(self.part_size), **urls}
        return {"href": f"{hub_url}/api/complete_multipart/{upload}", "header": header}

    def put(self, request, upload, number):
        if "Authorization" in request.headers or upload not in self.uploads:
            return refusal(403, "not a signed request")
        with (self.folder / upload).open("r+b") as file:
            file.truncate(self.uploads[upload]["size"])
            file.seek((int(number) - 1) * self.part_size)
            for chunk in request.chunks():
                if chunk == bytes(len(chunk)):
                    file.seek(len(chunk), os.SEEK_CUR)
                else:
                    file.write(chunk)
        etag = self.uploads[upload]["etags"][int(number)] = f'"{os.urandom(8).hex()}"'
        if self.uploads[upload]["size"] <= self.part_size:
            self.keep(upload)
        return Reply(headers={"ETag": etag})

    def complete(self, request, upload):
        parts = {part["partNumber"]: part["etag"] for part in request.json()["parts"]}
        if parts != self.uploads[upload]["etags"]:
            return refusal(400, "wrong parts")
        self.keep(upload)
        return Reply(body={})

    def keep(self, upload):
        oid = self.uploads[upload]["oid"]
        with (self.folder / upload).open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != oid:
                raise refusal(400, "wrong content")
        if not self.has(oid):
            (self.folder / oid).hardlink_to(self.folder / upload)

    def get(self, request, oid):
        if "Authorization" in request.headers:
            return refusal(403, "not a signed request")
        return Reply(body=(self.folder / oid).read_bytes())
