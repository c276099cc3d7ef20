"""The demo's downloads and fallback, against servers that these tests start on loopback."""

import dataclasses
import hashlib
import http.server
import importlib
import socket
import threading

import pytest

FALLBACK = "Running a built-in example instead"
# One white pixel.
GIF = b"GIF89a\1\0\1\0\x80\0\0\xff\xff\xff\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"


class Hub(http.server.BaseHTTPRequestHandler):
    """Answers every request as its server's attributes say."""

    def do_GET(self):
        self.server.requests.append(self.path)
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(self.server.body) + self.server.missing))
        self.end_headers()
        self.wfile.write(self.server.body)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "tenon/demo"


@pytest.fixture
def closed_port(monkeypatch):
    """A port that is reserved for the test, and on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{reserved.getsockname()[1]}")
        yield reserved


@pytest.fixture
def hub(monkeypatch):
    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.status, server.body, server.missing, server.requests = 200, b"weights", 0, []
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}/")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def weights(root, monkeypatch):
    """The demo's download of the weights, with the checksum of what the hub serves."""
    monkeypatch.syspath_prepend(root / "demo")
    real = importlib.import_module("downloads").WEIGHTS
    return dataclasses.replace(real, sha256=hashlib.sha256(b"weights").hexdigest())


def assert_falls_back(result, reason):
    assert result.returncode == 0, result.stderr
    assert reason in result.stdout
    assert result.stdout.split(FALLBACK)[1].count("right") == 4


def test_with_no_network_the_built_in_example_runs(make, closed_port):
    assert_falls_back(make("demo"), "No network")


def test_a_silent_server_is_given_up_on(make, closed_port, monkeypatch):
    closed_port.listen()
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "0.2")
    assert_falls_back(make("demo"), "No network")


def test_a_refusal_or_a_broken_download_is_called_that(make, hub, cache):
    hub.missing = 10
    assert_falls_back(make("demo"), "broke off after 7 bytes")
    hub.status = 503
    assert_falls_back(make("demo"), "HTTP Error 503")
    assert list(cache.iterdir()) == []


def test_a_wrong_checksum_is_an_error(make, hub, cache):
    result = make("demo")
    assert result.returncode != 0
    assert f"config.json has the SHA-256 {hashlib.sha256(hub.body).hexdigest()}" in result.stderr
    assert FALLBACK not in result.stdout
    assert list(cache.iterdir()) == []


def test_the_users_photo_may_have_any_name(make, closed_port, tmp_path):
    photo = tmp_path / "my $(own) 'cat' \"#1\".gif"
    result = make("demo", f"IMAGE={photo}")
    assert result.returncode != 0
    assert f"{photo}: cannot read the image" in result.stderr
    photo.write_bytes(GIF)
    assert_falls_back(make("demo", f"IMAGE={photo}"), "No network")


def test_a_file_is_fetched_again_only_if_it_is_damaged(hub, weights, cache, capsys):
    assert weights.get() == weights.get() == cache / "model.safetensors"
    assert hub.requests == ["/microsoft/resnet-50/resolve/main/model.safetensors"]
    assert "MB" in capsys.readouterr().err
    weights.get().write_bytes(b"damaged")
    assert weights.get().read_bytes() == b"weights"


def test_a_proxy_is_used(hub, closed_port, weights, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{hub.server_port}")
    monkeypatch.setenv("no_proxy", "")
    # urllib reads the proxies once, when it builds its opener.
    monkeypatch.setattr("urllib.request._opener", None)
    assert weights.get().read_bytes() == b"weights"
    assert hub.requests[0].startswith(f"http://127.0.0.1:{closed_port.getsockname()[1]}/")
