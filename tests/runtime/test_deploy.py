import json
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import distribution, version

import jsonschema
import psutil
import pytest
import yaml

from p2prec.runtime.ray_session import QUIET

SKIPPED = 77

# Each host is a home folder. Several nodes on one machine must share its memory and ports.
LAUNCHER_STAND_INS = {
    "bin/ssh": """
        while [[ $1 != *@* ]]; do shift; done
        export HOME=$HOSTS/${1#*@}
        shift
        mkdir -p "$HOME" && cd && echo "export PATH=$PATH" > .bashrc && exec sh -c "$*"
    """,
    "bin/rsync": """
        source=${*: -2:1} target=${*: -1}
        target=${target#*@}
        cp -rT "$source" "$HOSTS/${target/:\\~/}"
    """,
    "checkout/deploy/install.sh": 'mkdir -p "$1/bin" && cp "$2/node" "$1/bin/python"',
    "checkout/node": """
        touch ~/started
        exec "$PYTHON" "$@" --object-store-memory=80000000 --min-worker-port=0 --max-worker-port=0
    """,
}


@pytest.fixture
def scripts(tmp_path):
    """Writes shell scripts, and returns an environment in which those in bin/ are commands."""

    def write(bodies):
        for name, body in bodies.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
            (tmp_path / name).chmod(0o755)
        return os.environ | {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}

    return write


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


def test_ray_up_returns_with_every_listed_worker_joined(repository, tmp_path, scripts):
    # The file's addresses exist only in this namespace, whose processes all end with it.
    network = "ip link set lo up && ip address add 192.0.2.1/24 dev lo"
    isolated = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
    isolated += ["sh", "-ec", f'{network} && mount -t tmpfs own /dev/shm && exec "$@"', "-"]
    if subprocess.run(["env", *isolated, "true"], capture_output=True).returncode:
        pytest.skip("needs ip and the right to make namespaces")
    environment = scripts(LAUNCHER_STAND_INS | {"laptop/.ssh/id_ed25519": ""}) | QUIET
    environment |= {"HOME": tmp_path / "laptop", "HOSTS": tmp_path, "TMPDIR": "/dev/shm"}
    environment |= {"PYTHON": sys.executable, "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
    ray = '"$PYTHON" -m ray.scripts.scripts'
    launch = f'{ray} get-auth-token --generate && {ray} up --yes "$0"'
    done = subprocess.run(
        [*isolated, "sh", "-c", launch, repository / "deploy" / "cluster.yaml"],
        cwd=tmp_path / "checkout",
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        timeout=300,
    )
    assert "Ray is up on 192.0.2.1.\n" in done.stdout
    started = sorted(path.parent.name for path in tmp_path.glob("*/started"))
    assert (done.returncode, started) == (0, ["192.0.2.1", "192.0.2.2", "192.0.2.3"])


@pytest.mark.parametrize(
    ("hosts", "to_itself", "to_others", "given", "head"),
    [
        ("a b", "10.0.0.1", "", "", "10.0.0.1"),
        ("a b", "127.0.1.1", "10.0.0.1", "", "10.0.0.1"),
        ("a b", "127.0.1.1", "10.0.0.1", "10.9.9.9", "10.9.9.9"),
        ("a", "127.0.1.1", "", "", "127.0.0.1"),
        ("a b", "127.0.1.1", "", "", None),
    ],
)
def test_slurm_gives_the_head_an_address_that_the_others_reach(
    repository, tmp_path, scripts, hosts, to_itself, to_others, given, head
):
    stand_ins = {
        "bin/scontrol": f"printf '%s\\n' {hosts}",
        "bin/srun": 'export ON=$3; while [[ $1 == --* ]]; do shift; done; exec "$@"',
        "bin/getent": f"ip={to_itself}; [[ $ON != *=b ]] || ip={to_others}; echo $ip | grep .",
        "bin/python": 'echo "$*"',
    }
    job = {"SLURM_JOB_NODELIST": "x", "SLURM_JOB_ID": "7", "HEAD_IP": given, "PYTHON": "python"}
    command = [repository / "deploy" / "slurm.sh", "out"]
    done = subprocess.run(command, env=scripts(stand_ins) | job, capture_output=True, text=True)
    if head is None:
        assert (done.returncode, done.stdout, "Set HEAD_IP" in done.stderr) == (2, "", True)
        return
    assert done.stdout.splitlines() == [
        f"-m p2prec.runtime.node --ip {head} --port=20007",
        *[f"-m p2prec.runtime.node --join {head}:20007" for _ in hosts.split()[1:]],
        f"-m p2prec run --out out --address {head}:20007",
    ]


@pytest.mark.parametrize(
    ("python", "said"),
    [
        ("Linux x86_64 3.14.0", "install torch==2.16.0+cpu"),
        ("Darwin arm64 3.14.2", "install torch==2.16.0 --editable=.[dev]"),
        (
            "Linux x86_64 3.13.7",
            "Error: p2prec needs Python 3.14, the latest that Ray is built for",
        ),
        ("Linux x86_64 3.15.0", "and python3.14 is 3.15.0"),
        ("Darwin x86_64 3.12.1", "Error: torch has no build for an Intel Python"),
        ("Windows AMD64 3.12.1", "Error: p2prec runs on Linux and macOS. On Windows, install it"),
    ],
)
def test_make_installs_only_where_there_are_wheels(repository, tmp_path, scripts, python, said):
    stand_in = f"""
        case $2 in
            venv) mkdir -p "$3/bin" && cp "$0" "$3/bin/python" ;;
            pip) echo "$*" ;;
            *) echo {python} ;;
        esac
    """
    for name in "Makefile", "pyproject.toml", "deploy":
        (tmp_path / name).symlink_to(repository / name)
    environment = {"PATH": scripts({"bin/python3.14": stand_in})["PATH"]}
    done = subprocess.run("make", cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert said in done.stdout + done.stderr
    assert (done.returncode == 0) == (tmp_path / ".venv").exists() == ("install torch" in said)


def test_local_starts_its_nodes_in_turn_and_stops_them(repository, tmp_path, scripts):
    node = '[[ $1 == -c ]] || { echo $$ >> "$0.ids"; echo "up ${*: -1}"; exec sleep 600; }'
    environment = scripts({"bin/python": node}) | {"PYTHON": "python", "PORT": "7"}
    command = [repository / "deploy" / "local.sh", "sh", "-c", "exit 3"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr.splitlines()[:2]) == (3, ["up --port=7", "up 127.0.0.1:7"])
    ids = (tmp_path / "bin" / "python.ids").read_text().split()
    assert [psutil.pid_exists(int(id)) for id in ids] == [False, False]


@pytest.mark.parametrize("name", ["install.sh", "local.sh", "nodes.sh"])
def test_scripts_for_macos_use_nothing_that_bash_3_lacks(repository, name):
    # Named descriptors, negative indices, changes of case, and newer builtins and operators.
    newer = r"(?<!\$)\{\w+\}[<>]|\[-\d|(,,|\^\^|@[A-Z])\}|\|&|&>>|;&"
    newer += "|mapfile|readarray|coproc|(declare|local) -[An]|wait -n"
    assert not re.search(newer, (repository / "deploy" / name).read_text())


def test_the_kuberay_job_starts_the_pinned_ray_through_our_node_command(repository):
    _, job = yaml.safe_load_all((repository / "deploy" / "kuberay-job.yaml").read_text())
    cluster = job["spec"]["rayClusterSpec"]
    assert cluster["rayVersion"] == version("ray")
    assert job["metadata"]["annotations"]["ray.io/overwrite-container-cmd"] == "true"
    for group in cluster["headGroupSpec"], *cluster["workerGroupSpecs"]:
        (container,) = group["template"]["spec"]["containers"]
        assert "p2prec.runtime.node" in " ".join(container["command"] + container["args"])
        # The submitter pod takes the image without its pull policy, and always pulls :latest.
        assert container["image"].partition(":")[2] not in ("", "latest")
        assert f"-t {container['image']} " in (repository / "deploy" / "Dockerfile").read_text()


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="needs shellcheck")
def test_the_scripts_pass_shellcheck(repository):
    scripts = sorted((repository / "deploy").glob("*.sh"))
    done = subprocess.run(["shellcheck", "-x", *scripts], cwd=repository, capture_output=True)
    assert done.returncode == 0, done.stdout.decode()
