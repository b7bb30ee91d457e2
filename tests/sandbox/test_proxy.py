"""The way out. Every destination is a server of the test's own, and every name is resolved by the test."""

import asyncio
import socket
import ssl
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
import trustme

from sojourn.sandbox import proxy as proxy_module
from sojourn.sandbox.hosts import parse_host
from sojourn.sandbox.proxy import MAX_CONNECTIONS, MAX_NOTES, Proxy
from tests.sandbox.support import output, run


@pytest.fixture(autouse=True)
def lookups(monkeypatch):
    """The names that were looked up. All but one are on loopback."""
    asked = []

    async def resolve(name):
        asked.append(name)
        if name == "absent.test":
            raise socket.gaierror
        return ["127.0.0.1"]

    monkeypatch.setattr(proxy_module, "resolve", resolve)
    return asked


@pytest.fixture
def loopback_is_public(monkeypatch):
    monkeypatch.setattr(proxy_module, "is_public", lambda address: address == "127.0.0.1")


@asynccontextmanager
async def proxy_to(*hosts):
    """A proxy, with `ask`, which sends it bytes and returns all that it answers."""
    proxy = Proxy([[parse_host(host) for host in hosts]])

    async def ask(text):
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writer.write(text.encode())
        answer = await reader.read()
        writer.close()
        return answer.decode()

    proxy.ask = ask
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        async with proxy.serving(listener):
            yield proxy


def get(url, host="ignored.test", more=""):
    return f"GET {url} HTTP/1.1\r\nHost: {host}\r\n{more}\r\n"


def connect(authority):
    return f"CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n\r\n"


async def test_a_request_goes_to_the_host_in_its_url_and_a_second_goes_nowhere(serve):
    listed, other = serve(), serve()
    async with proxy_to(listed.address) as proxy:
        first = get(f"http://{listed.address}?q=1", other.address, "Proxy-Authorization: x\r\nX-Mine: 1\r\n")
        answer = await proxy.ask(first + get(f"http://{other.address}/") + get(f"http://{listed.address}/second"))
    assert answer.count("HTTP/1.1 200") == 1 and answer.endswith("Connection: close\r\n\r\nhello")
    assert listed.requests == [("/?q=1", {"Host": listed.address, "X-Mine": "1", "Connection": "close"})]
    assert other.requests == []


async def test_a_chunked_body_is_passed_on_each_way_without_a_length_beside_it():
    chunked = "Transfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n5\r\nhello\r\n0\r\n\r\n"
    received = []

    async def echo(reader, writer):
        received.append((await reader.readuntil(b"\r\n0\r\n\r\n")).decode())
        writer.write(f"HTTP/1.1 200 OK\r\n{chunked}".encode())
        writer.close()

    async with await asyncio.start_server(echo, "127.0.0.1", 0) as server:
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with proxy_to(address) as proxy:
            received.append(await proxy.ask(f"POST http://{address}/ HTTP/1.1\r\nHost: {address}\r\n{chunked}"))
    assert len(received) == 2
    assert all(each.endswith("5\r\nhello\r\n0\r\n\r\n") and "Content-Length" not in each for each in received)


async def test_a_tunnel_carries_what_was_sent_with_its_request(serve):
    listed = serve()
    async with proxy_to(listed.address) as proxy:
        answer = await proxy.ask(connect(listed.address) + get("/one") + get("/hang-up"))
    assert answer.startswith("HTTP/1.1 200 Connection established\r\n\r\nHTTP/1.1 200") and answer.endswith("hello")


@pytest.mark.parametrize(
    ("sent", "status", "reason", "looked_up"),
    [
        (get("http://127.0.0.1:OTHER/"), 403, "not among this workspace's hosts", []),
        (connect("127.0.0.1:OTHER"), 403, "not among this workspace's hosts", []),
        (connect("unlisted.test:LISTED"), 403, "not among this workspace's hosts", []),
        (connect("named.test:OTHER"), 403, "not among this workspace's hosts", []),
        (connect("named.test:LISTED"), 403, "resolves to a private", ["named.test"]),
        (get("http://NAMED.test.:LISTED/"), 403, "resolves to a private", ["named.test"]),
        (get("http://absent.test/"), 502, "name was not found", ["absent.test"]),
        (get("http://127.0.0.1:LISTED@127.0.0.1:OTHER/"), 400, "takes an http:// URL", []),
        (get("http://127.1:LISTED/"), 400, "takes an http:// URL", []),
        (get("/", "127.0.0.1:LISTED"), 400, "takes an http:// URL", []),
        ("\x05\x01\x00", 400, "other than HTTP", []),
    ],
)
async def test_anything_else_is_refused_with_the_reason(serve, lookups, sent, status, reason, looked_up):
    listed, other = serve(), serve()
    async with proxy_to(listed.address, f"named.test:{listed.port}", "absent.test") as proxy:
        answer = await proxy.ask(sent.replace("LISTED", str(listed.port)).replace("OTHER", str(other.port)))
    assert answer.startswith(f"HTTP/1.1 {status}") and reason in answer
    assert (lookups, listed.requests, other.requests) == (looked_up, [], [])


async def test_a_name_is_resolved_once_and_every_address_must_be_public(serve, loopback_is_public, monkeypatch):
    listed, answers = serve(), [["127.0.0.1"], ["127.0.0.1", "127.0.0.2"]]
    monkeypatch.setattr(proxy_module, "resolve", lambda _: asyncio.sleep(0, answers.pop(0)))
    async with proxy_to(f"*.named.test:{listed.port}") as proxy:
        assert (await proxy.ask(get(f"http://a.named.test:{listed.port}/"))).endswith("hello")
        assert "resolves to a private" in await proxy.ask(get(f"http://a.named.test:{listed.port}/"))


async def test_a_server_that_fails_is_reported_and_notes_are_bounded(serve):
    listed = serve()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        deaf = f"127.0.0.1:{closed.getsockname()[1]}"
        async with proxy_to(listed.address, deaf) as proxy:
            assert "did not accept" in await proxy.ask(connect(deaf))
            assert "did not answer" in await proxy.ask(get(f"http://{listed.address}/hang-up"))
            answers = await asyncio.gather(*(proxy.ask(connect(f"{n}.test")) for n in range(MAX_CONNECTIONS + 20)))
    assert all("403" in answer for answer in answers) and len(proxy.notes) == MAX_NOTES


async def test_a_command_reaches_what_every_list_allows_and_is_told_of_the_rest(sandbox, serve):
    listed, other = serve(), serve()
    sandbox = replace(sandbox, hosts=[[listed.address, other.address], [listed.address]], env={"http_proxy": "x"})
    command = f"""head -c 3000000 /dev/urandom >sent; curl -s --data-binary @sent http://{listed.address}/ | cmp - sent
        python3 -c 'import urllib.request as r; print(r.urlopen("http://{listed.address}/").read())'
        curl -sf http://{other.address}/; echo $?; curl -s --noproxy '*' http://{listed.address}/; echo $?
        [[ $HTTP_PROXY == $http_proxy && $HTTPS_PROXY == $http_proxy && $https_proxy == $http_proxy ]]"""
    done = await run(sandbox, command)
    assert (done.exit_code, done.output, done.shell.variables) == (0, "b'hello'\n22\n7\n", {})
    assert done.notes == [f"{other.address} was refused: it is not among this workspace's hosts."]
    assert (len(listed.requests), other.requests) == (2, [])
    assert await output(replace(sandbox, hosts=[[listed.address], []], env={}), "echo ${http_proxy-none}") == "none\n"


OWN_SERVER = """
import http.server, subprocess, threading
server = http.server.HTTPServer(("127.0.0.1", 8000), http.server.SimpleHTTPRequestHandler)
server.RequestHandlerClass.log_message = lambda *_: None
threading.Thread(target=server.serve_forever, daemon=True).start()
subprocess.run(["curl", "-s", "http://localhost:8000/page", "http://127.0.0.1:8000/page"])
"""


async def test_a_command_has_tls_to_a_listed_name_and_servers_of_its_own(sandbox, serve, loopback_is_public):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("named.test").configure_cert(tls)
    authority.cert_pem.write_to_path(sandbox.folder / "ca.pem")
    (sandbox.folder / "own.py").write_text(OWN_SERVER)
    listed = f"named.test:{serve(tls).port}"
    command = f"curl -sS --cacert ca.pem https://{listed}/ | tee page; python3 own.py"
    assert await output(replace(sandbox, hosts=[[listed]]), command) == "hello" * 3
