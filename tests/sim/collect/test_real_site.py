"""Fossil, a web application that we did not write, behind nginx and reached as a real site is.

It all happens in a network of the test's own, which holds only a loopback and a name server.
"""

import json
import socket
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import polars as pl
import pytest

from flowtruth.common.errors import FlowtruthError
from flowtruth.common.system import find_program, run, wait_until
from flowtruth.groundtruth.browser.chromium import find_programs
from flowtruth.groundtruth.browser.files import is_real_browsing
from flowtruth.sim.collect import collect, lab
from flowtruth.sim.collect.check import try_browser
from flowtruth.sim.daemons import Daemon
from flowtruth.sim.sites.authority import issue_for

pytestmark = pytest.mark.network
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .; proxy_buffering off;
    log_format own '$remote_port $host $request_method $uri '
        '$content_length $upstream_response_length';
    access_log access.log own;
    server {
        listen 127.0.0.1:443 ssl http2; ssl_certificate fossil.pem; ssl_certificate_key fossil.key;
        ssl_protocols TLSv1.3; ssl_conf_command Ciphersuites TLS_CHACHA20_POLY1305_SHA256;
        location / { proxy_pass http://127.0.0.1:8080; proxy_set_header Host $host; }
    }
}
"""
TIED = ("setpriv", "--pdeathsig", "KILL")
PASSWORD, STRANGER = "correct-horse", b"another program's secret"
LOG_IN = [
    {"type": {"into": "#u", "text": "ann"}},
    {"type": {"into": "#p", "text": PASSWORD}},
    {"press": "enter"},
    {"wait_for": "a[href*=logout]"},
]
FILE_A_TICKET = [
    {"open": "/tktnew"},
    {"type": {"into": "input[name=title]", "words": 4}},
    {"type": {"into": "textarea[name=icomment]", "words": [50, 200]}},
    {"click": "input[name=preview]"},
    {"click": "input[name=submit]"},
    {"wait_for": "a[href*=tktedit]"},
]
PLAN = {
    "trust": "authority.pem",
    "patience": 90,
    "browser_arguments": ["--no-proxy-server"],
    "tabs": [
        {
            "application": "tickets",
            "url": "https://tickets.test/login?token=private",
            "services": {"login": "POST /login", "post": "POST /tktnew", "browse": "GET"},
            "steps": [*LOG_IN, *FILE_A_TICKET],
        },
        {
            "application": "history",
            "url": "https://history.test/timeline",
            "services": {"browse": "GET"},
            "steps": [{"scroll": 300}, {"shuffle": [{"open": "/brlist"}, {"open": "/sitemap"}]}],
        },
        {"application": "impostor", "url": "https://wrong-name.test/?token=private"},
    ],
}


def in_closed_network(work):
    def inside():
        lab.close_network()
        return work()

    return lab.in_own_thread(inside)


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def chatter(stop, listening):
    """Another program talks to the same server and the same name server, and notes who listens."""
    while not stop.wait(0.3):
        listening.update(line.split()[3] for line in run("ss", "-Hltn").splitlines())
        with (
            socket.create_connection(("127.0.0.1", 443)) as tcp,
            socket.socket(type=socket.SOCK_DGRAM) as udp,
        ):
            tcp.send(STRANGER)
            udp.sendto(STRANGER, ("127.0.0.1", 53))


def own_name_server(folder, stack):
    stack.enter_context(lab.private_folder())  # and so a mount namespace
    (folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")
    (folder / "resolv.conf").chmod(0o644)
    run("mount", "--bind", folder / "resolv.conf", "/etc/resolv.conf")
    options = ("--conf-file=", "--no-resolv", "--local=/#/", "--address=/test/127.0.0.1")
    stack.enter_context(
        Daemon("dnsmasq", [*TIED, find_program("dnsmasq"), "--no-daemon", *options], folder)
    )


@pytest.fixture(scope="module")
def listening():
    return set()


@pytest.fixture(scope="module")
def fossil(tmp_path_factory, listening):
    if not all(map(find_program, ("fossil", "nginx", "dnsmasq"))):
        pytest.skip("needs fossil, nginx and dnsmasq")
    folder = tmp_path_factory.mktemp("fossil")
    issue_for({"fossil": ["tickets.test", "history.test"]}, folder)
    (folder / "nginx.conf").write_text(NGINX)
    (folder / "plan.yaml").write_text(json.dumps(PLAN))
    program, repository = (
        ["env", f"FOSSIL_HOME={folder}", "USER=ann", "fossil"],
        folder / "a.fossil",
    )
    run(*program, "init", repository)
    run(*program, "user", "password", "ann", PASSWORD, "-R", repository)
    servers = {
        "fossil": [
            *program,
            "server",
            "--localhost",
            "--https",
            "--nojail",
            "-P",
            8080,
            repository,
        ],
        "nginx": [find_program("nginx"), "-p", folder, "-c", folder / "nginx.conf"],
    }

    def browse():
        with ExitStack() as stack:
            own_name_server(folder, stack)
            for name, command in servers.items():
                stack.enter_context(Daemon(name, [*TIED, *command], folder))
            wait_until(lambda: all(map(listens, (53, 443, 8080))), "the servers")
            stop = threading.Event()
            stack.enter_context(ThreadPoolExecutor(1)).submit(chatter, stop, listening)
            stack.callback(stop.set)
            return collect(folder / "plan.yaml", folder / "out")[0]

    return in_closed_network(browse)


def test_each_request_is_as_nginx_logged_it(fossil):
    lines = (fossil.folder.parent / "access.log").read_text().splitlines()
    logged = [
        (
            int(port),
            host.removesuffix(".test"),
            method,
            f"https://{host}{path}",
            int(up.strip("-") or 0),
            int(down),
        )
        for port, host, method, path, up, down in (
            line.split() for line in lines if ".test " in line
        )
    ]
    requests = pl.read_parquet(fossil.folder / "requests.parquet")
    found = requests.join(fossil.flows().select("flow_id", "src_port"), on="flow_id")
    found = found.select(
        "src_port", "tab", "method", "url", "fwd_body_bytes", "bwd_body_bytes"
    ).rows()
    assert sorted(row[:5] for row in found) == sorted(row[:5] for row in logged)
    # Leaving a page may cut short its scripts, but never the answer to a form.
    assert {row for row in found if row[2] == "POST"} == {row for row in logged if row[2] == "POST"}
    assert requests.filter(method="POST")["service"].to_list() == ["login", "post", "post"]


def test_only_the_browsers_packets_are_kept(fossil):
    assert STRANGER not in fossil.capture.read_bytes()
    flows = fossil.flows()
    assert set(flows["dst_port"]) == {53, 443}  # neither nginx's own requests nor the driver's
    assert set(flows.filter(dst_port=53).select("application", "qos_class").rows()) == {
        ("browser", "transactional")
    }
    assert flows["application"].null_count() == 0


@pytest.mark.usefixtures("fossil")
def test_other_users_find_no_port_of_the_browser_or_its_driver(listening):
    assert {address.rpartition(":")[2] for address in listening} == {"53", "443", "8080"}


def test_it_is_marked_private_and_holds_no_password_or_query(fossil):
    assert is_real_browsing(fossil.manifest)
    assert fossil.folder.stat().st_mode & 0o077 == 0
    tables = [pl.read_parquet(path).write_ndjson() for path in fossil.folder.glob("*.parquet")]
    for text in (*tables, (fossil.folder / "manifest.json").read_text()):
        assert PASSWORD not in text
        assert "token=" not in text


def test_a_wrong_certificate_stops_its_tab_alone(fossil):
    (problem,) = fossil.manifest.settings["problems"]
    assert problem.startswith("tab impostor")
    assert "ERR_CERT_COMMON_NAME_INVALID" in problem


@pytest.fixture
def script(programs):
    """Makes a program that the browser's user may run. $real is the browser."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)

        def write(text):
            (path := Path(folder, "Zoë's browser")).write_text(
                f"#!/bin/sh\nreal={programs.browser}\n{text}\n"
            )
            path.chmod(0o755)
            return path

        yield write


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('exec $real --no-sandbox "$@"', "never opened without"),
        ("echo No usable sandbox; exit 1", "cannot set up its sandbox"),
        ("echo out of luck; exit 1", r"(?s)did not start.*out of luck"),
    ],
)
def test_a_browser_that_is_unsafe_or_broken_is_refused(tmp_path, script, text, message):
    (plan := tmp_path / "plan.yaml").write_text(
        "tabs: [{application: a, url: 'http://127.0.0.1/'}]\n"
        "browser_arguments: --host-resolver-rules=MAP * ~NOTFOUND"
    )
    with pytest.raises(FlowtruthError, match=message):
        in_closed_network(lambda: collect(plan, tmp_path / "out", browser=script(text)))
    assert list(tmp_path.iterdir()) == [plan]


def test_in_a_closed_network_it_may_do_without_its_sandbox(script):
    browser = script('case "$*" in *--no-sandbox*) exec $real "$@"; esac; echo No usable sandbox')
    assert try_browser(find_programs(browser))[1] is False
