import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from harnessd.ctl.client import FAKE, Client, Refused
from harnessd.service.control import MAX_CALL_BYTES
from harnessd.testing.harness import TemporaryHarness


@pytest.fixture(scope="module")
def fake():
    with TemporaryHarness() as harness:
        harness.start("telegram-fake")
        yield harness.fake


def exchange(client, data):
    with client.connect() as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return [json.loads(reply) for reply in connection.makefile("rb").read().split(b"\0")[:-1]]


def test_it_describes_itself_as_varlink_asks(fake):
    service = Client("org.varlink.service", fake.path)
    assert FAKE in service.call("GetInfo")["interfaces"]
    assert "method State(" in service.call("GetInterfaceDescription", interface=FAKE)["description"]


@pytest.mark.parametrize("junk", [b"", b"{", b"[]", b'{"method": 1}', b"\xff", b"[" * 100_000], ids=len)
def test_what_is_no_call_is_refused_and_the_connection_goes_on(fake, junk):
    refusal, answer = exchange(fake, junk + b'\0{"method": "org.varlink.service.GetInfo"}\0')
    assert refusal["error"] == "io.harnessd.Failed" and answer["parameters"]["vendor"] == "harnessd"


def test_an_unknown_method_and_a_wrong_parameter_are_named(fake):
    with pytest.raises(Refused, match="MethodNotFound"):
        fake.call("Nonsense")
    with pytest.raises(Refused, match="InvalidParameter: parameter text"):
        fake.call("Send", text=5)


def test_a_call_past_the_size_limit_is_refused(fake):
    with fake.connect() as connection, ThreadPoolExecutor(1) as pool:
        pool.submit(connection.sendall, b"x" * (MAX_CALL_BYTES + 1))
        assert b"the call is over" in connection.recv(4096)


def test_a_call_that_was_accepted_is_answered_though_a_stop_has_begun(harness):
    harness.start("telegram-fake")
    with harness.fake.connect() as connection:
        harness.fake.call("State")  # accepted in order, so the first has been too
        harness.daemons["telegram-fake"].send_signal(signal.SIGTERM)
        connection.sendall(b'{"method": "io.harnessd.TelegramFake.State"}\0')
        assert b'"messages"' in connection.recv(4096)
    assert harness.daemons["telegram-fake"].wait(60) == 0


def test_a_socket_path_longer_than_an_address_works(harness):
    harness.environment["HARNESSD_RUNTIME_DIR"] = str(harness.root / ("long" * 30))
    harness.start("telegram-fake")
    assert harness.ctl("state")
