"""The files in deploy/, checked without a container engine or a cluster."""

import json
import re
from fnmatch import fnmatch

import botocore.session
import pytest

from tests.production.manifests import (
    DEPLOY,
    ROOT,
    VALUES,
    as_service,
    deployments,
    dockerfile,
    helm,
    image_environment,
    pods,
    services,
)

ACTIONS = {"list_objects_v2": "ListBucket", "delete_objects": "DeleteObject"}


def test_the_chart_passes_lint():
    linted = helm("lint", "--strict", "--set", VALUES)
    assert linted.returncode == 0, linted.stdout


@pytest.mark.parametrize(
    ("value", "remedy"),
    [
        ("app=", "Set app"),
        ("temporal.address=", "Set temporal.address"),
        ("store=/data", "must be s3://"),
        ("worker.graceSeconds=5m", 'worker.graceSeconds is "5m"; give a whole number'),
        ("serve.replicas=two", "serve.replicas is"),
        ("worker.strategy=restart", 'worker.strategy is "restart"; give RollingUpdate or Recreate'),
    ],
)
def test_the_chart_names_what_it_lacks(value, remedy):
    assert remedy in helm("template", "--set", f"{VALUES},{value}", "desk").stderr


TYPED = """
image: {tag: 20261226, pullSecrets: [regcred, {name: other}, 12345678]}
temporal: {namespace: 20260101, taskQueue: 1000000, tlsSecret: 20261226}
env: {ACCOUNT: 123456789012, RATE: 0.25, DEBUG: false, ZERO: 0, GONE: null, LIST: [1, "<"], SOJOURN_LOG_FORMAT: ""}
secrets: shared
worker: {graceSeconds: 1000000, secrets: [{name: claude}, 20261226]}
serve: {secrets: null}
podAnnotations: {prometheus.io/port: 9464, prometheus.io/scrape: false}
nodeSelector: {spot: true, pool: 20261226}
tolerations: [{key: spot, value: true, tolerationSeconds: 1000000}, {operator: Exists}]
"""


def test_unquoted_values_arrive_as_they_were_typed(tmp_path):
    (values := tmp_path / "values.yaml").write_text(TYPED)
    template = deployments(VALUES, "--values", values)[0]["spec"]["template"]
    worker = pods(VALUES, "--values", values)["worker"]
    [container], settings = worker["containers"], as_service(worker)["environment"]

    expected = {"ACCOUNT": "123456789012", "RATE": "0.25", "DEBUG": "false", "ZERO": "0", "LIST": '[1,"<"]'}
    expected |= {"TEMPORAL_NAMESPACE": "20260101", "SOJOURN_TASK_QUEUE": "1000000", "SOJOURN_LOG_FORMAT": ""}
    assert expected.items() <= settings.items() and "GONE" not in settings
    assert (container["image"], worker["terminationGracePeriodSeconds"]) == ("sojourn:20261226", 1_000_030)
    assert worker["imagePullSecrets"] == [{"name": "regcred"}, {"name": "other"}, {"name": "12345678"}]
    assert [source["secretRef"]["name"] for source in container["envFrom"]] == ["shared", "claude", "20261226"]
    assert worker["volumes"][1]["secret"] == {"secretName": "20261226"}
    assert worker["nodeSelector"] == {"spot": "true", "pool": "20261226"}
    assert worker["tolerations"][0] == {"key": "spot", "value": "true", "tolerationSeconds": 1_000_000}
    assert template["metadata"]["annotations"] == {"prometheus.io/port": "9464", "prometheus.io/scrape": "false"}


@pytest.mark.parametrize(
    ("typed", "remedy"),
    [
        ("image: {tag: 1.10}", "put it in quotes"),
        ("env: {ID: 12345678901234567890}", "put it in quotes"),
        ("env: [{name: A, value: b}]", "env must be a map"),
    ],
)
def test_a_value_that_cannot_arrive_as_typed_is_refused(tmp_path, typed, remedy):
    (values := tmp_path / "values.yaml").write_text(typed)
    assert remedy in helm("template", "--set", VALUES, "--values", values, "desk").stderr


def test_an_image_may_be_pinned_by_its_digest():
    assert pods(f"{VALUES},image.tag=sha256:ab")["worker"]["containers"][0]["image"] == "sojourn@sha256:ab"


@pytest.mark.parametrize("typed", ["Recreate", "recreate", "{type: Recreate}"])
def test_old_workers_can_be_stopped_before_new_ones_start_while_serve_stays_up(tmp_path, typed):
    def strategies(*more):
        return {each["metadata"]["name"]: each["spec"]["strategy"] for each in deployments(VALUES, *more)}

    (values := tmp_path / "values.yaml").write_text(f"worker: {{strategy: {typed}}}")
    rolling = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": "25%"}}
    assert strategies() == {"desk-serve": rolling, "desk-worker": rolling}
    assert strategies("--values", values) == {"desk-serve": rolling, "desk-worker": {"type": "Recreate"}}


def test_a_pod_outlasts_its_workers_grace_and_gets_only_its_own_secrets():
    found = pods(
        f"{VALUES},worker.graceSeconds=900,worker.secrets={{claude}},temporal.tlsSecret=tls,env.N=1,publicUrl=https://a.example"
    )
    settings = as_service(found["worker"])["environment"]
    assert (settings["SOJOURN_SHUTDOWN_GRACE"], found["worker"]["terminationGracePeriodSeconds"]) == ("900", 930)
    assert (settings["N"], settings["TEMPORAL_TLS_CLIENT_KEY_PATH"]) == ("1", "/etc/temporal/tls.key")
    assert settings["SOJOURN_PUBLIC_URL"] == "https://a.example"
    assert found["worker"]["containers"][0]["envFrom"] == [{"secretRef": {"name": "claude"}}]
    assert "envFrom" not in found["serve"]["containers"][0]
    for none in ("0", "null", "false"):
        assert list(pods(f"{VALUES},serve.replicas={none}")) == ["worker"]


def test_compose_publishes_only_on_loopback_and_runs_the_charts_commands():
    found = services(SOJOURN_APP="deployed_app.py")
    assert {port["host_ip"] for service in found.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    assert found["worker"]["deploy"]["replicas"] == 2
    assert all(found[role]["command"] == as_service(pod)["command"] for role, pod in pods().items())


def test_the_chart_lifts_what_a_sandbox_needs_only_when_asked_and_only_for_workers():
    plain, lifted = pods(), pods(f"{VALUES},worker.sandbox.enabled=true")
    strict = plain["worker"]["containers"][0]["securityContext"]
    assert strict == plain["serve"]["containers"][0]["securityContext"] and "hostUsers" not in plain["worker"]
    assert lifted["serve"] == plain["serve"] and lifted["worker"]["hostUsers"] is False
    profiles = dict.fromkeys(["seccompProfile", "appArmorProfile"], {"type": "Unconfined"})  # noqa: RUF024
    assert lifted["worker"]["containers"][0]["securityContext"] == strict | profiles | {"procMount": "Unmasked"}

    own = "enabled=true appArmorProfile=null seccompProfile.type=Localhost seccompProfile.localhostProfile=bwrap.json"
    [container] = pods(",worker.sandbox.".join([VALUES, *own.split()]))["worker"]["containers"]
    profile = {"type": "Localhost", "localhostProfile": "bwrap.json"}
    assert container["securityContext"] == strict | {"seccompProfile": profile, "procMount": "Unmasked"}


def test_compose_lifts_what_a_sandbox_needs_only_when_asked_and_only_for_workers():
    plain, lifted = services(), services("compose.sandbox.yaml", SOJOURN_APPARMOR="bwrap")
    added = ["seccomp=unconfined", "apparmor=bwrap", "systempaths=unconfined"]
    assert lifted == plain | {"worker": plain["worker"] | {"security_opt": ["no-new-privileges:true", *added]}}


def test_a_worker_has_bubblewrap_and_a_volume_for_its_workspaces():
    worker = pods(f"{VALUES},worker.workspacesVolume.emptyDir.sizeLimit=50Gi")["worker"]
    folder = image_environment()["SOJOURN_WORKSPACES"]
    volume = folder.rpartition("/")[0]
    assert as_service(worker)["environment"]["SOJOURN_WORKSPACES"] == folder
    assert {"name": "workspaces", "mountPath": volume} in worker["containers"][0]["volumeMounts"]
    assert {"name": "workspaces", "emptyDir": {"sizeLimit": "50Gi"}} in worker["volumes"]
    assert {"name": "workspaces", "emptyDir": {}} in pods()["worker"]["volumes"]
    assert [mount["target"] for mount in services()["worker"]["volumes"]] == [volume]
    assert {"bubblewrap", volume} <= set(" ".join(dockerfile("RUN")).split())


def test_the_image_runs_the_worker_as_the_charts_user_from_files_in_its_context():
    worker = pods()["worker"]
    assert dockerfile("USER") == [str(worker["securityContext"]["runAsUser"])] != ["0"]
    assert json.loads(*dockerfile("CMD")) == as_service(worker)["command"]
    kept = {line.strip("!/") for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    copied = {name for line in dockerfile("COPY") if "--from" not in line for name in line.split()[:-1]}
    assert copied == kept and all((ROOT / name).exists() for name in copied)


def actions_in(service, source):
    """Those of the service's operations that the source names."""
    operations = botocore.session.get_session().get_service_model(service).operation_names
    words = set(re.findall(r"\w+", (ROOT / "src/sojourn" / source).read_text()))
    used = {name: operation for operation in operations if (name := botocore.xform_name(operation)) in words}
    return {f"{service}:{ACTIONS.get(name, operation)}" for name, operation in used.items()}


def allowed(role):
    policy = json.loads((DEPLOY / f"iam/{role}.json").read_text())
    return {action for statement in policy["Statement"] for action in statement["Action"]}


def test_the_policies_allow_exactly_the_calls_that_are_made():
    assert allowed("worker") == actions_in("s3", "store/s3.py")
    assert allowed("serve") == allowed("worker") | actions_in("sqs", "triggers/queues.py")


@pytest.mark.parametrize(
    "model",
    [
        "REGION:ACCOUNT:inference-profile/global.anthropic.claude-sonnet-5-5",
        "REGION:ACCOUNT:application-inference-profile/a1b2c3",
        "REGION:ACCOUNT:provisioned-model/a1b2c3",
        "eu-west-3::foundation-model/anthropic.claude-sonnet-5-5",
        "::foundation-model/anthropic.claude-sonnet-5-5",
    ],
)
def test_the_bedrock_policy_covers_each_way_of_naming_a_model(model):
    [statement] = json.loads((DEPLOY / "iam/bedrock.json").read_text())["Statement"]
    assert any(fnmatch(f"arn:aws:bedrock:{model}", resource) for resource in statement["Resource"])
