import socket
import time

import httpx2
from prometheus_client.parser import text_string_to_metric_families

HTTP = httpx2.Client(trust_env=False, timeout=30)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def answer_at(port, path):
    """None while nothing listens."""
    try:
        return HTTP.get(f"http://127.0.0.1:{port}{path}")
    except httpx2.TransportError:
        return None


def await_status(port, path, status, process=None):
    deadline = time.monotonic() + 90
    while not ((answer := answer_at(port, path)) and answer.status_code == status):
        assert time.monotonic() < deadline and (process is None or process.poll() is None), answer
        time.sleep(0.1)
    return answer


def metrics_at(port, name):
    families = text_string_to_metric_families(answer_at(port, "/metrics").text)
    return [(sample.labels, sample.value) for family in families for sample in family.samples if sample.name == name]
