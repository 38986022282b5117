"""What operators and trainers can see."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import threading
import urllib.parse
from types import SimpleNamespace

import numpy as np
from support import ROOT, eventually, fetch, refused, scrape, stock_channel

import jagfeed
from jagfeed import Field

NAME = 'a "b" {é}%s'


def train(server):
    client = jagfeed.connect(server.address)
    dataset = client.create(NAME, {"n": Field("int8"), "x": Field("int8", -1)})
    dataset.extend({"x": [[1, 2, 3], [4], [5, 6]], "n": [0, 0, 0]})
    loader = dataset.batches(2)
    list(loader)
    return client, loader


def test_tokens_are_counted_for_the_sdk_and_stock_clients(standalone, stubs):
    server = standalone()
    client, loader = train(server)
    own = SimpleNamespace(metrics_address=client.serve_metrics())
    expected = {"batches": 2, "real_tokens": 6, "padding_tokens": 2}
    assert loader.stats().items() >= expected.items()
    eventually(lambda: scrape(server)["jagfeed_batches_total"] == 2)
    with stock_channel(server.address) as channel:
        epoch = {"view": {"dataset": NAME}, "plan": {"batch_size": 2}}
        list(stubs.Stub(channel).StreamBatches(stubs.StreamBatchesRequest(epoch=epoch)))
    samples = scrape(server) | scrape(own)
    for key, count in expected.items():
        assert samples[f"jagfeed_{key}_total"] == 2 * count
        assert samples[f"jagfeed_trainer_{key}_total"] == count
    for work in ("plan", "sync", "collate"):
        assert samples[f"jagfeed_{work}_duration_seconds_sum"] > 0
    assert samples[r'jagfeed_dataset_bytes{dataset="a \"b\" {é}%s",device="cpu"}'] == 73


def test_the_time_that_a_trainer_waits(standalone):
    server = standalone("--in-memory")
    _, loader = train(server)
    loader.set_epoch(5)
    server.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, server.pid, os.WSTOPPED)
    threading.Timer(0.6, server.send_signal, [signal.SIGCONT]).start()
    for _ in loader:
        pass
    assert loader.stats()["wait_seconds"] > 0.3
    eventually(lambda: scrape(server)["jagfeed_wait_seconds_total"] > 0.3)


def test_metrics_pass_promtool_and_are_documented(standalone):
    server = standalone()
    client, _ = train(server)
    text = fetch(f"{server.metrics_address}/metrics")
    own = fetch(f"{client.serve_metrics()}/metrics")
    manual = (ROOT / "docs" / "operations.md").read_text()
    for page in (text, own):
        checked = subprocess.run(
            ["promtool", "check", "metrics"], input=page, text=True, capture_output=True
        )
        assert (checked.returncode, checked.stderr) == (0, "")
        for name in re.findall(r"# TYPE (jagfeed\S+)", page):
            assert f"`{name.replace('_trainer', '')}`" in manual


def test_a_real_prometheus_scrapes_it(standalone, tmp_path):
    server = standalone()
    train(server)
    targets = [{"targets": [server.metrics_address]}]
    job = {"job_name": "jagfeed", "scrape_interval": "200ms", "static_configs": targets}
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    flags = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=tsdb",
        f"--web.listen-address={address}",
    ]
    query = urllib.parse.urlencode({"query": "jagfeed_dataset_rows"})
    results = []

    def scraped():
        with contextlib.suppress(OSError):
            results.extend(json.loads(fetch(f"{address}/api/v1/query?{query}"))["data"]["result"])
        return results

    with subprocess.Popen(
        ["prometheus", *flags], cwd=tmp_path, stderr=subprocess.DEVNULL
    ) as prometheus:
        try:
            eventually(scraped, seconds=60)
        finally:
            prometheus.kill()
    assert (results[0]["metric"]["dataset"], results[0]["value"][1]) == (NAME, "3")


def test_logs_are_a_line_an_event_with_names_as_text(standalone):
    server = standalone("--log-format", "json")
    client, _ = train(server)
    client.drop(NAME)
    server.terminate()
    events = [json.loads(line) for line in server.communicate()[1].splitlines()]
    quoted = r"""'a \"b\" {é}%s'"""
    expected = [f"created dataset {quoted}", f"dropped dataset {quoted}", "stopping"]
    assert [(e["level"], e["message"]) for e in events] == [("info", text) for text in expected]


def test_streams_past_the_limit_are_refused(standalone):
    server = standalone("--in-memory", "--max-streams", "2")
    dataset = jagfeed.connect(server.address, shared_memory=False).create(
        "d", {"x": Field("int8", -1)}
    )
    dataset.extend({"x": np.zeros((64, 2**20), "int8")})
    running = [iter(dataset.batches(1)) for _ in range(2)]
    list(map(next, running))
    with refused(ValueError, "limit of 2 streams"):
        dataset[0]
    running.pop()
    eventually(lambda: scrape(server)["jagfeed_open_streams"] == 1)
    assert len(dataset[0]["x"]) == 2**20
