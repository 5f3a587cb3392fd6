"""What `doctor` makes of a machine."""

import pytest

from cosmos_reason_ros.deploy import checkup
from cosmos_reason_ros.deploy.deployment import Deployment
from cosmos_reason_ros.deploy.targets import load_target

NANO = "NVIDIA Jetson Orin Nano Engineering Reference Developer Kit Super\0"
NX = "NVIDIA Jetson Orin NX Engineering Reference Developer Kit\0"


def system(root, path, text):
    (root / path).parent.mkdir(parents=True)
    (root / path).write_text(text)
    return root


@pytest.mark.parametrize(
    ("model", "target", "level", "words"),
    [
        (NANO, "orin_nano_gguf", "ok", "Orin Nano"),
        (NANO, None, "ok", "orin_nano_gguf, orin_nano_vllm."),
        (NANO, "thor_fp8", "FAIL", "orin_nano_gguf"),
        (NX, "orin_nano_gguf", "warn", "Orin NX"),
        ("Raspberry Pi 5", "thor_fp8", "FAIL", "laptop_gguf"),
        ("Raspberry Pi 5", "remote", "ok", "not a Jetson"),
    ],
)
def test_board_is_matched_to_the_target(tmp_path, model, target, level, words):
    root = system(tmp_path, "sys/firmware/devicetree/base/model", model)
    finding = checkup.check_board(target and load_target(target), root)
    assert finding.level == level
    assert words in finding.text


@pytest.mark.parametrize(("release", "level", "jetpack"), [(35, "FAIL", 5), (36, "ok", 6), (38, "ok", 7)])
def test_jetpack_is_read_from_the_release_file(tmp_path, release, level, jetpack):
    root = system(tmp_path, "etc/nv_tegra_release", f"# R{release} (release), REVISION: 4.3, GCID: 1, BOARD: generic")
    finding = checkup.check_jetpack(root)
    assert finding.level == level
    assert finding.text.startswith(f"JetPack {jetpack}, Jetson Linux {release}.4.3")


@pytest.mark.parametrize(
    ("free", "available", "serving", "level", "words"),
    [
        (6, 6, False, "ok", "6.1 of 8.2 GB"),
        (3, 3, False, "FAIL", "takes about 4.3"),
        (1, 6, False, "warn", "drop_caches"),
        (1, 1, True, "ok", "1.0 of 8.2 GB"),
        (0, 0, True, "warn", "very little"),
    ],
)
def test_memory_is_weighed_against_the_servers_share(tmp_path, free, available, serving, level, words):
    sizes = {"MemTotal": 8, "MemFree": free, "MemAvailable": available}
    root = system(tmp_path, "proc/meminfo", "".join(f"{name}:  {gb}000000 kB\n" for name, gb in sizes.items()))
    finding = checkup.check_memory(load_target("orin_nano_vllm"), serving=serving, root=root)
    assert finding.level == level
    assert words in finding.text


@pytest.mark.parametrize(
    ("docker", "fix"),
    [
        (None, "apt install"),
        ("sys.exit('permission denied while trying to connect')", "usermod -aG docker"),
        ("sys.exit('Cannot connect to the Docker daemon')", "systemctl start docker"),
        ("print('{\"runc\": {}}')", "nvidia-ctk runtime configure"),
    ],
)
def test_each_way_that_docker_fails_has_its_fix(machine, docker, fix):
    if docker:
        machine.install("docker", docker)
    finding = checkup.attempt(lambda: checkup.check_docker_for(Deployment(load_target("thor_fp8"))))
    assert finding.level == "FAIL"
    assert fix in finding.text


def test_token_is_asked_for_only_while_a_gated_download_is_left(machine, monkeypatch):
    pytest.importorskip("huggingface_hub", reason="needs the prepare extra")
    monkeypatch.setattr(checkup, "has_hub_token", lambda: False)

    def finding(target, checkpoint=""):
        return checkup.attempt(lambda: checkup.check_token(Deployment(load_target(target), checkpoint=checkpoint)))

    assert "ngc config set" in finding("thor_fp8").text
    assert "hf auth login" in finding("thor_edgellm", "32B").text
    assert finding("laptop_gguf").level == "ok"
    assert finding("thor_edgellm", machine.weights()).level == "skip"
