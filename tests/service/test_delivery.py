"""From a check to a real Mosquitto, whatever lies between."""

import json
import subprocess
from contextlib import closing

import pytest

from tests.support.field import Relay, collector, megabytes, power_cuts, url
from tests.support.hooks import faked_clock
from tests.support.mosquitto import free_port, mosquitto, wait_until
from tripmark.keys import load_public_key
from tripmark.signing import open_signed


def numbers(payloads):
    return [json.loads(payload)["sequence"] for payload in payloads]


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_replaced_file_raises_a_signed_alert_at_the_next_check(device, marked, port, protocol):
    mqtt = f'{url(port)}\nprotocol = "{protocol}"\nprefix = "fleet/north"'
    device.configure(mqtt, every="1h", more="behavior_only = true")
    with mosquitto(device.folder, port), collector(port) as heard, device.run():
        wait_until(lambda: heard["report"])
        device.install(marked.tampered())
        wait_until(lambda: len(heard["report"]) == 2)
    (routine, signed), key = heard["report"], load_public_key(device.state / "device.pub")
    first, alert = json.loads(routine), json.loads(open_signed("report", signed, key))
    assert heard["alert"] == [signed]
    assert "fleet/north/uav-07/alert" in heard["topics"]
    assert (first["status"], first["sequence"], len(routine) < 700) == ("pass", 1, True)
    assert (alert["status"], alert["cause"], alert["sequence"]) == ("fail", "behavior-changed", 2)
    assert (alert["device"], alert["detector"]) == ("uav-07", "ships")
    assert first["finished"] < alert["started"] <= alert["finished"]


@pytest.mark.parametrize("end", ["terminate", "kill"])
def test_online_is_retained_and_only_a_clean_stop_says_farewell(device, port, end):
    with mosquitto(device.folder, port):
        with collector(port) as heard, device.configure(url(port), every="1h").run() as process:
            wait_until(lambda: heard["report"])
            getattr(process, end)()
            wait_until(lambda: heard["online"] == [b"true", b"false"])
            assert process.wait(10) == (0 if end == "terminate" else -9)
        with collector(port) as late:
            wait_until(lambda: b"false" in late["online"])
    assert numbers(heard["farewell"]) == ([1] if end == "terminate" else [])


def test_a_failure_found_offline_arrives_first_after_a_power_cut_and_a_restored_model(device, marked, port):
    device.backlog(["pass"] * 100 + ["error"])
    device.install(marked.tampered())
    with device.configure(url(port), every="1h").run() as process:
        device.report(status="fail")
        process.kill()
    device.install()
    with mosquitto(device.folder, port), collector(port) as heard, device.run():
        wait_until(lambda: len(set(heard["report"])) == 103)
    assert [topic.rpartition("/")[2] for topic in heard["topics"][:4]] == [
        "online",
        "alert",
        "alert",
        "report",
    ]
    assert (numbers(heard["alert"]), sorted(numbers(set(heard["report"])))) == (
        [102, 101],
        list(range(1, 104)),
    )
    assert numbers(heard["report"])[0] >= 102  # The present, ahead of the backlog.
    last = device.report(sequence=103)
    assert (last["status"], last["unacknowledged"][0]["sequence"]) == ("pass", 102)


def test_power_cuts_broker_restarts_and_cut_links_lose_nothing(device, needs_mosquitto):
    outcome = power_cuts(device, rounds=6, seed=0)
    assert outcome.pop("stored") > 10
    assert outcome == {"running when killed": 6, "lost": 0, "reused": 0, "skipped": 0, "with trouble": 0}


def test_what_a_dead_link_swallowed_is_sent_again(device, port):
    with mosquitto(device.folder, port), collector(port) as heard, closing(Relay(port)) as relay:
        with device.configure(url(relay.port)).run():
            wait_until(lambda: heard["report"])
            relay.deaf = True
            swallowed = device.next_report()["sequence"]
            assert device.status().waiting
            relay.cut()
            wait_until(lambda: set(range(1, swallowed + 2)) <= set(numbers(heard["report"])))
        assert heard["online"][:3] == [b"true", b"false", b"true"]


def test_a_backlog_drains_in_bounded_memory(device, port):
    device.backlog(["pass"] * 5000)
    with mosquitto(device.folder, port, "max_queued_messages 0"), collector(port) as heard:
        with device.configure(url(port), every="1h").run() as process:
            wait_until(lambda: len(set(heard["report"])) == 5001, 60)
            assert megabytes(process.pid, "VmHWM") < 50
        assert len(device.stored()) == 5001


def test_a_denied_topic_holds_up_no_other_and_its_messages_are_kept(device, port):
    acl = device.folder / "acl"
    acl.write_text("topic read #\ntopic write tripmark/+/report\n")
    device.backlog(["error"] * 50)
    with mosquitto(device.folder, port, f"acl_file {acl}"), collector(port) as heard:
        with device.configure(url(port), every="1h").run():
            wait_until(lambda: len(set(heard["report"])) == 51)
            assert "denies tripmark/uav-07/alert (Not authorized)" in device.status().broker
        assert not heard["alert"]
    with mosquitto(device.folder, port), collector(port) as heard, device.run():
        wait_until(lambda: len(heard["alert"]) == 50 and heard["report"])
    assert numbers(heard["report"]) == [52]


def test_a_message_on_which_the_broker_hangs_up_holds_up_no_other(device, port):
    device.configure(url(port), model="x" * 200 + "/" + "x" * 200, more=device.another("cars"), every="1h")
    with mosquitto(device.folder, port, "max_packet_size 1000"), collector(port) as heard, device.run():
        wait_until(lambda: "it hangs up" in device.log(), 60)
        wait_until(lambda: heard["report"], 60)
    assert json.loads(heard["report"][0])["detector"] == "cars"


@pytest.fixture
def secured(port, tmp_path):
    """A listener for `localhost` that wants a client certificate and a password. Yields its port."""
    for name in ("localhost", "device"):
        request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem"
        names = ["-addext", f"subjectAltName=DNS:{name}"]
        subprocess.run(["openssl", *request.split(), *names], cwd=tmp_path, check=True, capture_output=True)
    subprocess.run(["mosquitto_passwd", "-b", "-c", tmp_path / "passwords", "uav", "se cret"], check=True)
    (tmp_path / "password").write_bytes(b"se cret\r\n")
    secure_port = free_port()
    listener = (
        f"listener {secure_port} 127.0.0.1\npassword_file {tmp_path}/passwords\nrequire_certificate true\n"
        f"cafile {tmp_path}/device.pem\ncertfile {tmp_path}/localhost.pem\nkeyfile {tmp_path}/localhost.key"
    )
    with mosquitto(tmp_path, port, listener):
        yield secure_port


CREDENTIALS = """
username = "uav"
password_file = "password"
certificate = "device.pem"
certificate_key = "device.key"
"""


def test_reports_travel_over_tls(device, port, secured):
    device.configure(f'url = "mqtts://localhost:{secured}"\nca = "localhost.pem"{CREDENTIALS}')
    with collector(port) as heard, device.run() as process:
        wait_until(lambda: heard["report"])
        assert megabytes(process.pid, "VmHWM") < 50


def test_a_device_in_1970_gets_through_tls_and_still_checks_the_brokers_name(device, port, secured):
    faked = faked_clock(device.folder / "clock", "@1970-01-01 00:00:10")
    with device.configure(f'url = "mqtts://127.0.0.1:{secured}"\nca = "localhost.pem"{CREDENTIALS}').run(
        **faked
    ):
        wait_until(lambda: "mismatch" in device.log())
    device.configure(f'url = "mqtts://localhost:{secured}"\nca = "localhost.pem"{CREDENTIALS}')
    with collector(port) as heard, device.run(**faked):
        wait_until(lambda: heard["report"])
    assert json.loads(heard["report"][0])["started"].startswith("1970")


def test_alerts_go_on_after_the_outbox_is_deleted(device, marked, port):
    device.backlog(["pass"] * 200)
    with mosquitto(device.folder, port), collector(port) as heard, device.configure(url(port)).run():
        wait_until(lambda: len(heard["report"]) > 200)
        (device.state / "outbox.sqlite").unlink()
        wait_until(lambda: "was deleted" in str(device.reports()[-1:]))
        device.install(marked.tampered())
        wait_until(lambda: heard["alert"])


@pytest.mark.parametrize(
    ("host", "trust", "words"),
    [
        ("127.0.0.1", 'ca = "localhost.pem"', "certificate verify failed"),
        ("localhost", "", "certificate verify failed"),
        ("localhost", 'ca = "missing.pem"', "cannot use `ca`"),
    ],
)
def test_a_broker_that_cannot_be_trusted_gets_nothing_and_checks_go_on(device, secured, host, trust, words):
    with device.configure(f'url = "mqtts://{host}:{secured}"\n{trust}{CREDENTIALS}').run():
        device.report(status="pass")
        wait_until(lambda: words in device.log())
        assert device.status().waiting
