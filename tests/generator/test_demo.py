from tests.support import run


def test_demo_goes_from_training_to_an_alert():
    result = run("demo")
    assert result.returncode == 0, result.stderr
    assert "4 of 4 covered" in result.stdout
    assert result.stdout.index("demo-uav/report: PASS") < result.stdout.index("demo-uav/alert: FAIL")
    assert "behavior  fail" in result.stdout


def test_the_fleet_demo_shows_each_device_and_leaves_the_users_model_alone(marked, images):
    before = marked.model.read_bytes()
    result = run("demo", "--fleet", "--model", marked.model, "--images", images)
    assert result.returncode == 0, result.stderr
    assert "3 of 3 covered" in result.stdout
    assert "never stored: pass" in result.stdout
    for line in (
        "fail       uav-02  fail demo",
        "alert      uav-03  silence",
        "unknown    uav-99",
        "shut down  uav-04",
    ):
        assert line in result.stdout
    assert marked.model.read_bytes() == before
