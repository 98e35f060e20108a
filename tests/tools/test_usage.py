"""Help, hints, and the choice of a device."""

import pytest

COMMANDS = ["devices", "list", "check", "emit", "apply", "verify", "fmt", "run", "bench"]


def test_help_names_every_command_and_each_has_examples(ptxkit):
    overview = ptxkit("--help").stdout
    for command in COMMANDS:
        assert f"\n  {command} " in overview
        page = ptxkit(command, "--help").stdout
        assert f"\n  ptxkit {command}" in page.partition("Example")[2]
        assert ptxkit("help", command).stdout == page


@pytest.mark.parametrize(
    "words,hint",
    [
        ([], "no command"),
        (["chek"], "did you mean 'check'"),
        (["check", "--sanitise"], "did you mean '--sanitize'"),
        (["check", "--device", "smi"], "sim"),
        (["check", "--device", "cuda:x"], "not an integer"),
        (["check", "--device", "cuda", "--profile"], "--profile is for the simulator"),
        (["check", "--device", "cpu"], "apply"),
        (["check", "--arch", "sm_7"], "sm_75"),
        (["check", "--threads", "-1"], "--threads"),
        (["verify"], "FILE is required"),
        (["verify", "a.ptx", "b.ptx"], "b.ptx"),
    ],
)
def test_a_mistake_gets_a_hint_and_valid_json(ptxkit, words, hint):
    assert hint in ptxkit.refusal(*words)
    report = ptxkit.json(*words, status=2)
    assert hint in report["error"] and report["findings"] == []


def test_devices_lists_the_simulator(ptxkit):
    assert ptxkit.json("devices")["devices"][-1]["target"] == "sm_90"
    assert "\nsim " in ptxkit("devices").stdout


def test_the_option_overrides_the_environment_before_or_after_the_command(ptxkit, monkeypatch):
    monkeypatch.setenv("PTXKIT_DEVICE", "nonsense")
    greet = ptxkit.launch("greet")
    assert "PTXKIT_DEVICE" in ptxkit.refusal(*greet)
    assert "sm_90" in ptxkit.json(*greet, "--device", "sim")["device"]
    assert "sm_80" in ptxkit.json("--device", "sim", *greet, "--arch", "sm_80")["device"]


def test_the_simulator_follows_a_newer_target(ptxkit):
    with open("new.ptx", "w") as file:
        file.write(".version 8.7\n.target sm_120\n.address_size 64\n.entry k() { ret; }\n")
    assert "sm_120" in ptxkit.json("run", "new.ptx", "--grid", "1", "--block", "1")["device"]
