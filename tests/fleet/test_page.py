"""The status page in Chromium, and the metrics in promtool."""

import re
import shutil
import subprocess
from pathlib import Path
from urllib.error import HTTPError

import pytest
from playwright.sync_api import sync_playwright

from tests.conftest import _require
from tests.support.fleet import Operations, Sim, publisher
from tests.support.mosquitto import free_port, mosquitto, wait_until
from tripmark.fleet import registry

RULES = Path(__file__).parents[2] / "deploy" / "prometheus" / "rules.yml"
MARKUP = "<script>document.title='x'</script><img src=x onerror=alert(1)> {{ 7*7 }} \"'&amp;"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


@pytest.fixture(scope="module")
def ops(tmp_path_factory, needs_mosquitto):
    folder, port = tmp_path_factory.mktemp("page"), free_port()
    ops = Operations(folder, port, top="")
    sims = [Sim(f"uav-{number:03}") for number in range(120)]
    registry.add(ops.db, [sim.identity for sim in sims], "north")
    landed, hostile, erring = sims[3], sims[110], sims[50]
    with mosquitto(folder, port), ops.run(), publisher(port) as publish:
        publish(
            *(sim.report() for sim in sims),
            landed.farewell(),
            Sim("visitor").report(),
            erring.report("error"),
        )
        publish(sims[70].report(trouble=("reports cannot be stored: database or disk is full",)))
        publish(
            hostile.report(
                "fail", reason=MARKUP, cause=MARKUP, bundle=MARKUP, finished=MARKUP, trouble=(MARKUP,)
            )
        )
        wait_until(lambda: ops.stored() == 123)
        yield ops


@pytest.fixture(scope="module")
def page():
    _require(shutil.which("chromium"), "Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page()


def devices(page):
    return page.locator("#devices td.name").all_inner_texts()


def test_the_worst_come_first_and_the_rest_can_be_found(ops, page):
    page.goto(ops.url)
    page.screenshot(path=ops.folder / "fleet.png")
    assert devices(page)[:6] == ["uav-110", "uav-070", "uav-050", "visitor", "uav-003", "uav-000"]
    assert page.title().startswith("(1 failing)")
    page.get_by_role("link", name="Next").click()
    assert len(devices(page)) == 21
    page.get_by_role("link", name="shut down").click()
    assert devices(page) == ["uav-003"]
    for words, found in {"UAV-11": 10, "trouble": 2, MARKUP: 0}.items():
        page.get_by_role("searchbox").fill(words)
        with page.expect_navigation():
            page.get_by_role("button", name="Search").click()
        assert (len(devices(page)), page.get_by_role("searchbox").input_value()) == (found, words)


def test_whatever_a_device_sends_stays_text(ops, page):
    page.goto(ops.url)
    assert page.locator("script, img").count() == 0
    page.get_by_role("link", name="uav-110").click()
    page.screenshot(path=ops.folder / "device.png", full_page=True)
    assert page.locator("script, img").count() == 0
    assert page.locator("#history td.words").all_inner_texts() == [MARKUP, "behavior and file match"]
    assert MARKUP in page.locator("#incidents").inner_text()


def test_a_foreign_host_name_and_an_unknown_device_get_nothing(ops):
    with pytest.raises(HTTPError, match="421"):
        ops.get("/", Host="rebound.example")
    with pytest.raises(HTTPError, match="404"):
        ops.get("/device?name=visitor&page=-1")


def promtool(*words, **options):
    _require(shutil.which("promtool"), "promtool is not installed")
    done = subprocess.run(["promtool", *words], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_rules_fire_on_what_the_monitor_exposes(ops, tmp_path):
    metrics = ops.get("/metrics")
    promtool("check", "metrics", input=metrics)
    promtool("check", "rules", RULES)
    assert set(re.findall(r"tripmark_\w+", RULES.read_text())) <= set(re.findall(r"tripmark_\w+", metrics))
    samples = [line.rsplit(" ", 1) for line in metrics.splitlines() if line[0] != "#"]
    series = "".join(f"\n      - {{series: '{name}', values: '{value}+0x5'}}" for name, value in samples)
    (tmp_path / "test.yml").write_text(f"""
rule_files: [{RULES}]
tests:
  - interval: 1m
    input_series:{series}
      - {{series: 'up{{job="tripmark"}}', values: '1+0x5'}}
    promql_expr_test:
      - expr: count by (alertname, device) (ALERTS{{alertstate="firing"}})
        eval_time: 4m
        exp_samples:
          - {{labels: '{{alertname="TripmarkTampering", device="uav-110"}}', value: 1}}
          - {{labels: '{{alertname="TripmarkCannotTell", device="uav-110"}}', value: 1}}
          - {{labels: '{{alertname="TripmarkCannotTell", device="uav-070"}}', value: 1}}
""")
    promtool("test", "rules", tmp_path / "test.yml")
