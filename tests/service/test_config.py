from pathlib import Path

import pytest

from tripmark.errors import InputError
from tripmark.service.config import load_config

EXAMPLE = (Path(__file__).parents[2] / "deploy" / "agent.toml").read_text()
URL = "mqtts://broker.example:8883"


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        (tmp_path / "agent.toml").write_text(text, **options)
        return load_config(tmp_path / "agent.toml")

    return load


def test_the_example_loads_with_paths_beside_it(load, tmp_path):
    config = load(EXAMPLE)
    assert config.detectors[0].bundle == tmp_path / "ships.tripmark"
    assert config.state_dir == Path("/var/lib/tripmark")
    assert (config.mqtt.host, config.mqtt.port, config.mqtt.tls) == ("broker.example", 8883, True)


@pytest.mark.parametrize(
    ("written", "meant"),
    [("a.plan", "{}/a.plan"), ("unix:run/s", "unix:{}/run/s"), ("http://127.0.0.1/v2/models/a",) * 2],
)
def test_a_model_is_a_path_or_a_socket_beside_the_config_or_a_url(load, tmp_path, written, meant):
    assert load(EXAMPLE.replace("ships.onnx", written)).detectors[0].model == meant.format(tmp_path)


def test_a_config_from_notepad_reads_the_same(load):
    assert load(EXAMPLE, encoding="utf-8-sig", newline="\r\n") == load(EXAMPLE)
    with pytest.raises(InputError, match="save it as UTF-8"):
        load(EXAMPLE, encoding="utf-16")


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "[::1]"])
def test_plain_mqtt_is_fine_on_loopback(load, host):
    assert load(EXAMPLE.replace(URL, f"mqtt://{host}")).mqtt.port == 1883


def test_plain_mqtt_elsewhere_needs_an_opt_in(load):
    with pytest.raises(InputError, match="allow_plaintext"):
        load(EXAMPLE.replace(URL, "mqtt://localhost.example"))
    assert not load(EXAMPLE.replace(f'{URL}"', 'mqtt://broker.example"\nallow_plaintext = true')).mqtt.tls


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("\nevery =", "\nevrey =", "detector 1: unknown key `evrey`; did you mean `every`"),
        ("\nurl =", "\nURL =", "mqtt: unknown key `URL`; did you mean `url`"),
        ("[[detector]]", "[[detectors]]", "did you mean `detector`"),
        ("[[detector]]", "[detector]", "two brackets"),
        ("\npub =", "\n#", "missing key `pub`"),
        ('"5m"', "5m", "not valid TOML.*line.*`every`"),
        ('"ships.onnx"', '"C:\\models\\ships.onnx"', "not valid TOML.*`model`"),
        ('"uav-07"', "“uav-07”", "`device`.*straight quotes"),
        ('"5m"', '"5m"\nstate_dir = "state"', "detector 1: unknown key `state_dir`; it belongs at the top"),
        ('"5m"', '"5m"\non_fail = "abort --now"', "on_fail: must be a list"),
        ('"5m"', '"5m"\ngrace = 30', "detector 1, grace: must be a number with a unit"),
        ('"5m"', '"5m"\nreleases = "installed"', "`releases` brings its own"),
        (f'{URL}"', f'{URL}"\nprotocol = 5', 'mqtt, protocol: must be "3.1.1" or "5"'),
        ('"5m"', "300", "every"),
        ('"5m"', '"300"', "with a unit"),
        ('"5m"', '"5m"\ncron = "* * * * *"', "either"),
        ('"5m"', '"5m"\nprecision = "FP32"', 'precision: must be "fp16" or'),
        ('"5m"', '"5m"\nthreshold = 25', "threshold"),
        ('"5m"', '"5m"\nfile = "ships.onnx"', "detector 1: `file` goes with"),
        ('"5m"', '"5m"\ntimeout = 0', "detector 1: the timeout"),
        ('"ships.onnx"', '"https://127.0.0.1/ships"', "detector 1: the server's URL"),
        ('"uav-07"', '"uav/#"', "`device` must be"),
        ('"uav-07"', '"uav\\n"', "`device` must be"),
        ('"ships"', '"+"', "`name` must be"),
        (f'{URL}"', f'{URL}"\nprefix = "a/#"', "`prefix`"),
        (URL, "broker.example:8883", "must look like"),
        (URL, "mqtts://broker..example", "impossible host"),
        (URL, "mqtts://broker.example:port", "Port"),
    ],
)
def test_a_mistake_is_named(load, old, new, cause):
    with pytest.raises(InputError, match=cause):
        load(EXAMPLE.replace(old, new))


def test_two_detectors_cannot_share_a_name(load):
    with pytest.raises(InputError, match="two detectors"):
        load(EXAMPLE + EXAMPLE[EXAMPLE.index("[[detector]]") :])


def test_a_password_in_the_url_is_refused_and_not_repeated(load):
    with pytest.raises(InputError, match="credentials") as raised:
        load(EXAMPLE.replace("mqtts://broker", "mqtts://me:hunter2@broker"))
    assert "hunter2" not in str(raised.value)
