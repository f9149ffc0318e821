import http.server
import pickle
import re
import threading

import fsspec
import pyarrow.fs
import pytest

import rowcodec
from tests.files.support import Watched, events, filtered, read, written
from tests.support.helpers import raises

TABLE = events(60_000)
FILTERS = [("id", "=", 2**40 + 777)]


class RangeHandler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        return self._answer()

    def do_GET(self):
        body = self._answer()
        self.server.sent += len(body)
        self.wfile.write(body)

    def _answer(self):
        body = self.server.file.read_bytes()
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if wanted and self.server.serves_ranges:
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {wanted[1]}-{wanted[2]}/{len(body)}")
            body = body[int(wanted[1]) : int(wanted[2]) + 1]
        else:
            self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), RangeHandler) as server:
        server.file, server.sent, server.serves_ranges = written(tmp_path, TABLE), 0, True
        server.url = f"http://127.0.0.1:{server.server_port}/data.rows"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def test_http_fetches_only_the_ranges_needed(server):
    file = rowcodec.open(server.url)
    assert file[31_000] == TABLE[31_000:31_001].to_pylist()[0]
    assert file.take([59_999, 5]).equals(TABLE.take([59_999, 5]))
    assert file.scan(filters=FILTERS).read_all().equals(filtered(TABLE, FILTERS))
    assert server.sent < server.file.stat().st_size / 8
    assert pickle.loads(pickle.dumps(file)).scan().read_all().equals(TABLE)
    file.verify()


def test_a_server_that_ignores_ranges_is_named_as_the_cause(server):
    server.serves_ranges = False
    with raises(rowcodec.DecodeError, "range requests"):
        rowcodec.open(server.url)


def test_a_file_replaced_under_a_reader_is_never_mixed_with_it(server, tmp_path):
    file, size = rowcodec.open(server.url), server.file.stat().st_size
    written(tmp_path, TABLE.set_column(0, "id", events(60_000, start=1)["id"]), overwrite=True)
    assert server.file.stat().st_size == size
    with pytest.raises(rowcodec.DecodeError):
        file[0]


@pytest.mark.parametrize("kind", ["subtree", "handler", "fsspec", "wrapped", "memory", "local"])
def test_any_file_system_writes_and_reads(tmp_path, kind):
    filesystem = {
        "subtree": pyarrow.fs.SubTreeFileSystem("/", pyarrow.fs.LocalFileSystem()),
        "handler": Watched().filesystem,
        "fsspec": fsspec.filesystem("file"),
        "wrapped": pyarrow.fs.PyFileSystem(pyarrow.fs.FSSpecHandler(fsspec.filesystem("file"))),
        "memory": fsspec.filesystem("memory"),
        "local": pyarrow.fs.LocalFileSystem(),
    }[kind]
    table, rows = TABLE[:20_000], range(0, 20_000, 1500)
    path = written(tmp_path, table, filesystem=filesystem)
    assert read(path, filesystem=filesystem).equals(table)
    assert rowcodec.open(path, filesystem=filesystem).take(rows).equals(table.take(list(rows)))


def test_a_file_url(tmp_path):
    assert read(written(tmp_path, TABLE).as_uri()).equals(TABLE)


def test_a_dataset_elsewhere_can_be_read_but_not_appended_to(tmp_path):
    rowcodec.Dataset(tmp_path).append(TABLE)
    dataset = rowcodec.Dataset(tmp_path, filesystem=Watched().filesystem)
    assert dataset.scan().read_all().equals(TABLE)
    with raises(rowcodec.RowCodecError, "local or mounted"):
        dataset.append(TABLE)
