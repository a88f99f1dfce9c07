import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import distribution, version

import jsonschema
import pytest
import yaml

SKIPPED = 77


def test_two_nodes_give_the_digest_of_one_also_when_the_second_dies(repository):
    check = [sys.executable, "deploy/check_two_nodes.py", "token", "killed"]
    done = subprocess.run(
        ["deploy/two-nodes.sh", *check],
        cwd=repository,
        env=os.environ | {"PYTHON": sys.executable},
        stdout=subprocess.PIPE,
        text=True,
        timeout=900,
    )
    if done.returncode == SKIPPED:
        pytest.skip("needs ip and the right to make namespaces")
    assert (done.returncode, done.stdout.count("passed")) == (0, 2), done.stdout


def test_the_launcher_file_fits_rays_schema(repository):
    schema = json.loads(
        distribution("ray").locate_file("ray/autoscaler/ray-schema.json").read_text()
    )
    launcher = yaml.safe_load((repository / "deploy" / "cluster.yaml").read_text())
    assert list(jsonschema.Draft7Validator(schema).iter_errors(launcher)) == []


def test_the_kuberay_job_starts_the_pinned_ray_through_our_node_command(repository):
    _, job = yaml.safe_load_all((repository / "deploy" / "kuberay-job.yaml").read_text())
    cluster = job["spec"]["rayClusterSpec"]
    assert cluster["rayVersion"] == version("ray")
    assert job["metadata"]["annotations"]["ray.io/overwrite-container-cmd"] == "true"
    for group in cluster["headGroupSpec"], *cluster["workerGroupSpecs"]:
        (container,) = group["template"]["spec"]["containers"]
        assert "p2prec.runtime.node" in " ".join(container["command"] + container["args"])


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="needs shellcheck")
def test_the_scripts_pass_shellcheck(repository):
    scripts = sorted((repository / "deploy").glob("*.sh"))
    done = subprocess.run(["shellcheck", "-x", *scripts], cwd=repository, capture_output=True)
    assert done.returncode == 0, done.stdout.decode()
