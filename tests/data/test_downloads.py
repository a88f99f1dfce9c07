import gzip
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from p2prec.data import downloads
from p2prec.data.downloads import Download
from p2prec.data.loading import inspect
from p2prec.data.settings import DataSettings
from p2prec.errors import InputError

CONTENT = gzip.compress(b"1,10\n1,20\n2,10\n")
CHECKSUM = "sha256:" + hashlib.sha256(CONTENT).hexdigest()
BY_NAME = DataSettings(source="ml-100k")


@pytest.fixture
def offer(tmp_path, monkeypatch):
    """Point `ml-100k` at a loopback server. Gives the list of requests that it gets."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            if self.path == "/down.gz":
                return  # Hangs up, as a dead connection does.
            self.send_response(200)
            self.end_headers()
            self.wfile.write(CONTENT)

        def log_message(self, *arguments):
            pass

    def offer(checksum, name="set.gz", rows=None):
        url = f"http://127.0.0.1:{server.server_port}/{name}"
        monkeypatch.setattr(downloads, "DOWNLOADS", {"ml-100k": Download((url,), checksum, rows)})
        return requests

    monkeypatch.setenv(downloads.CACHE_VARIABLE, str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield offer
        server.shutdown()


def test_a_data_set_is_downloaded_once(offer):
    requests = offer(CHECKSUM)
    assert inspect(BY_NAME)["interactions"] == inspect(BY_NAME)["interactions"] == 3
    assert requests == ["/set.gz"]


def test_a_wrong_download_is_refused_and_not_kept(offer, tmp_path):
    offer("sha256:" + "0" * 64)
    with pytest.raises(InputError, match="checksum does not match"):
        inspect(BY_NAME)
    assert not list((tmp_path / "cache").iterdir())


def test_rows_are_counted_where_there_is_no_checksum(offer):
    offer(None, rows=4)
    with pytest.raises(InputError, match="has 3 rows, but ml-100k has 4"):
        inspect(BY_NAME)


def test_offline_it_says_which_file_to_put_where(offer, tmp_path):
    offer(CHECKSUM, "down.gz")
    place = tmp_path / "cache" / "down.gz"
    with pytest.raises(InputError, match=f"Get http://127.0.0.1.*put it at {place}"):
        inspect(BY_NAME)
    place.write_bytes(CONTENT)
    assert inspect(BY_NAME)["users"] == 2


def test_a_path_of_that_name_comes_first(offer, saved):
    requests = offer(CHECKSUM)
    saved("5\t6\t3\t881250949\n", "ml-100k/u.data")
    assert inspect(BY_NAME)["interactions"] == 1
    assert requests == []


def test_a_mirror_stands_in_for_a_publisher_that_is_down(offer, monkeypatch):
    requests = offer(CHECKSUM, "down.gz")
    (down,) = downloads.DOWNLOADS["ml-100k"].urls
    both = Download((down, down.replace("down.gz", "mirror/down.gz")), CHECKSUM)
    monkeypatch.setitem(downloads.DOWNLOADS, "ml-100k", both)
    assert inspect(BY_NAME)["interactions"] == inspect(BY_NAME)["interactions"] == 3
    assert requests == ["/down.gz", "/mirror/down.gz"]


@pytest.mark.parametrize(
    ("name", "kept"), [("amazon-music", 191), ("gowalla", 100), ("ml-1m", 190)]
)
def test_a_download_has_the_filter_of_its_published_size(name, kept, saved, monkeypatch):
    monkeypatch.chdir(saved("").parent)
    rows = [(user, item) for user in range(20) for item in range(10 if user < 10 else 9)]
    rows += [(99, 0)]
    path = saved("user,item\n" + "".join(f"{user},{item}\n" for user, item in rows))
    monkeypatch.setattr(downloads, "fetch", lambda name: path)
    monkeypatch.setattr(downloads, "check_complete", lambda *found: None)
    assert inspect(DataSettings(source=name))["filtered"]["interactions"] == kept
