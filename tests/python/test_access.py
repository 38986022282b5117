"""Tokens and TLS."""

import contextlib
import os
import pickle
import re
import shutil
import subprocess
import time

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from support import eventually, refused, stock_channel

import jagfeed
from jagfeed import Field, Tls

WRITES = {f"{verb}Dataset" for verb in ("Create", "Publish", "Seal", "Move", "Drop")} | {"Push"}
TOKENS = ["--token-file", "rw", "--read-token-file", "ro"]
TLS = ["--tls-cert", "server.crt", "--tls-key", "server.key"]


@pytest.fixture
def tokens(tmp_path):
    (tmp_path / "rw").write_text("writer-secret\n")
    (tmp_path / "ro").write_text("# The trainers.\nreader-secret\nsecond-reader\n")


@pytest.fixture
def issue(tmp_path):
    """Makes NAME.crt and NAME.key, signed by an authority or else by themselves."""

    def run(name, authority=None):
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
        command += f" -subj /CN={name} -keyout new.key -out new.crt"
        if authority:
            command += f" -CA {authority}.crt -CAkey {authority}.key"
            command += " -addext subjectAltName=IP:127.0.0.1,DNS:feed.test"
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
        for kind in ("key", "crt"):
            os.replace(tmp_path / f"new.{kind}", tmp_path / f"{name}.{kind}")

    for name, authority in [("ca", None), ("other", None), ("server", "ca")]:
        run(name, authority)
    return run


def connects(server, **options):
    try:
        jagfeed.connect(server.address.replace("0.0.0.0", "127.0.0.1"), timeout=0, **options)
    except (ConnectionError, PermissionError):
        return False
    return True


@pytest.mark.usefixtures("tokens")
def test_every_call_checks_the_token(standalone, stubs):
    server = standalone(*TOKENS)
    methods = stubs.PushRequest.DESCRIPTOR.file.services_by_name["JagfeedService"].methods

    def code(method, header):
        call = channel.stream_stream(f"/jagfeed.v1.JagfeedService/{method.name}")
        replies = call(iter([b""]), metadata=[("authorization", header)] if header else [])
        with contextlib.suppress(grpc.RpcError):
            list(replies)
        return replies.code().name

    with stock_channel(server.address) as channel:
        for method in methods:
            for header in (None, "Bearer", "Bearer writer-secre", "writer-secret", "Bearer # The"):
                assert code(method, header) == "UNAUTHENTICATED", method.name
            denied = code(method, "Bearer reader-secret") == "PERMISSION_DENIED"
            assert denied == (method.name in WRITES)
            assert code(method, "bearer writer-secret") in ("OK", "INVALID_ARGUMENT", "NOT_FOUND")
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        assert health.status == health.SERVING
        with pytest.raises(grpc.RpcError, match="UNIMPLEMENTED"):
            ProtoReflectionDescriptorDatabase(channel).get_services()
    server.terminate()
    assert "secre" not in server.communicate()[1]


@pytest.mark.usefixtures("tokens")
def test_the_sdk_carries_its_token(standalone):
    server = standalone(*TOKENS)
    writer = jagfeed.connect(server.address, token="writer-secret")
    writer.create("d", {"x": Field("int8")}).extend({"x": [1, 2]})
    reader = pickle.loads(pickle.dumps(jagfeed.connect(server.address, token="second-reader")))
    loader = reader["d"].batches(2)
    assert (loader.peek()["x"].tolist(), loader.transport) == ([1, 2], "shared_memory")
    with refused(PermissionError, "read-only"):
        reader["d"].extend({"x": bytes(5 << 20)})
    with refused(PermissionError, "needs a token"):
        jagfeed.connect(server.address)
    with refused(ValueError, "^a token must be 1 to 4096 ASCII characters, with no spaces$"):
        jagfeed.connect(server.address, token="two\nlines")


@pytest.mark.parametrize("saved", [b"s3", b"s3\r\n", b"\xef\xbb\xbfs3\r\n", b"\n  s3\t\n\n"])
def test_a_token_file_as_people_save_it(standalone, tmp_path, saved):
    (tmp_path / "rw").write_bytes(saved)
    server = standalone("--token-file", "rw")
    assert connects(server, token="s3")
    assert connects(server, token=tmp_path / "rw")


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (None, "cannot open 'rw'"),
        (b"\n", "has no token"),
        ("s3".encode("utf-16"), "line 1: .*ASCII"),
    ],
)
def test_a_token_file_that_cannot_be_read_lets_no_one_in(standalone, tmp_path, saved, message):
    if saved:
        (tmp_path / "rw").write_bytes(saved)
    assert re.search(message, standalone("--token-file", "rw").log)


@pytest.mark.usefixtures("tokens")
def test_tokens_are_renewed_without_a_restart(standalone, tmp_path):
    server = standalone(*TOKENS)
    mine = tmp_path / "mine"
    mine.write_text("writer-secret")
    client = jagfeed.connect(server.address, token=mine)
    (tmp_path / "rw").write_text("renewed")
    (tmp_path / "ro").write_text("")  # As in the middle of being written.
    eventually(lambda: not connects(server, token="writer-secret"))
    mine.write_text("renewed")
    assert client.datasets() == []
    assert connects(server, token="reader-secret")
    (tmp_path / "ro").write_text("# No one.")
    eventually(lambda: not connects(server, token="reader-secret"))


def test_tls(standalone, issue, tmp_path):
    server = standalone(*TLS)
    trusting = Tls(ca_file=tmp_path / "ca.crt")
    dataset = jagfeed.connect(server.address, tls=trusting, shared_memory=False).create(
        "d", {"x": Field("uint8", -1)}
    )
    dataset.extend({"x": [bytes([n]) * 10**6 for n in range(20)]})
    assert [batch["x"][0, -1] for batch in dataset.batches(1)] == list(range(20))
    assert connects(server, tls=Tls(tmp_path / "ca.crt", server_name="feed.test"))
    for wrong in (
        None,
        True,
        Tls(tmp_path / "other.crt"),
        Tls(tmp_path / "ca.crt", server_name="x"),
    ):
        assert not connects(server, tls=wrong)

    issue("server", "other")
    eventually(lambda: connects(server, tls=Tls(tmp_path / "other.crt")))
    assert not connects(server, tls=trusting)


def test_mutual_tls(standalone, issue, tmp_path):
    server = standalone(*TLS, "--tls-client-ca", "ca.crt", "--listen", "0.0.0.0:0")
    for authority in ("ca", "other"):
        issue("client", authority)
        tls = Tls(*(tmp_path / name for name in ("ca.crt", "client.crt", "client.key")))
        assert connects(server, tls=tls) == (authority == "ca")
    assert not connects(server, tls=Tls(tmp_path / "ca.crt"))


MUTUAL = [*TLS, "--tls-client-ca", "ca.crt"]


@pytest.mark.parametrize(
    ("flags", "tls", "message"),
    [
        (TLS, None, "the server uses TLS, and this client does not"),
        (MUTUAL, None, "the server uses TLS, and this client does not"),
        ([], Tls("ca.crt"), "the server does not use TLS, and this client does"),
        (TLS, True, "certificate is not trusted"),
        (TLS, Tls("other.crt"), "certificate is not trusted"),
        (TLS, Tls("ca.crt", server_name="x"), "certificate is not for the name 'x'"),
        (MUTUAL, Tls("ca.crt"), "requires a client certificate"),
        (MUTUAL, Tls("ca.crt", "other.crt", "other.key"), "refused this client's certificate"),
    ],
)
@pytest.mark.usefixtures("issue")
def test_a_mistake_in_tls_is_named_without_waiting(standalone, tmp_path, flags, tls, message):
    with contextlib.chdir(tmp_path), refused(PermissionError, f"TLS with .* failed: .*{message}"):
        jagfeed.connect(standalone(*flags).address, tls=tls, timeout=None)


@pytest.mark.parametrize("side", ["server", "client"])
@pytest.mark.parametrize("spoil", ["empty.crt", "empty.key", "half.crt", "other.key", "empty.ca"])
def test_unfit_tls_files_are_logged_and_the_last_good_ones_kept(
    standalone, issue, tmp_path, capfd, side, spoil
):
    issue("client", "ca")
    for each in ("server", "client"):
        shutil.copy(tmp_path / "ca.crt", tmp_path / f"{each}.ca")
    flags = [*TLS, "--tls-client-ca", "server.ca", "--log-level", "warning"]
    server = standalone(*flags)
    files = [tmp_path / f"client.{kind}" for kind in ("ca", "crt", "key")]
    client = jagfeed.connect(server.address, tls=Tls(*files))
    how, kind = spoil.split(".")
    good = (victim := tmp_path / f"{side}.{kind}").read_text()
    victim.write_text(
        {"empty": "", "half": good[:200], "other": (tmp_path / "other.key").read_text()}[how]
    )

    if side == "server":
        assert "keeping the last good TLS files" in server.stderr.readline()
        time.sleep(1.2)  # gRPC looks every second.
        assert connects(server, tls=Tls(*files))
    else:
        eventually(
            lambda: client.datasets() == [] and "keeping the last good" in capfd.readouterr().err
        )
        server.kill()
        server.wait()
        standalone(*flags, "--listen", server.address)  # So there must be a new handshake.
    assert client.datasets() == []


def test_a_renewal_that_has_expired_is_not_taken(standalone, issue, tmp_path):
    server = standalone(*TLS, "--log-level", "warning")
    expire = "openssl x509 -in server.crt -signkey server.key -days -1 -out expired.crt"
    subprocess.run(expire.split(), cwd=tmp_path, check=True, capture_output=True)
    os.replace(tmp_path / "expired.crt", tmp_path / "server.crt")
    assert "'server.crt' has expired" in server.stderr.readline()
    assert connects(server, tls=Tls(tmp_path / "ca.crt"))


def test_a_client_follows_its_renewed_certificate(standalone, issue, tmp_path):
    issue("client", "ca")
    server = standalone(*MUTUAL)
    tls = Tls(*(tmp_path / name for name in ("ca.crt", "client.crt", "client.key")))
    client = jagfeed.connect(server.address, tls=tls, timeout=10)
    server.kill()
    server.wait()
    issue("client", "other")
    standalone(*TLS, "--tls-client-ca", "other.crt", "--listen", server.address)
    assert client.datasets() == []


@pytest.mark.usefixtures("tokens", "issue")
def test_beyond_loopback_needs_both_encryption_and_authentication(standalone, tmp_path):
    for flags in (TLS, TOKENS):
        assert "--insecure" in standalone(*flags, "--listen", "0.0.0.0:0").log
    server = standalone(*TLS, *TOKENS, "--listen", "0.0.0.0:0")
    assert connects(server, tls=Tls(tmp_path / "ca.crt"), token="reader-secret")


@pytest.mark.usefixtures("tokens")
def test_a_token_leaves_loopback_in_the_clear_only_on_request(standalone):
    address = standalone(*TOKENS).address.replace("127.0.0.1", "ipv4:127.0.0.1")  # Not known as it.
    with refused(ConnectionError, "no jagfeed server"):
        jagfeed.connect(address, token="reader-secret", timeout=0)
    assert jagfeed.connect(address, token="reader-secret", tls=False).datasets() == []


@pytest.mark.usefixtures("issue")
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (TLS[:2], "given together"),
        ([*TLS[:3], "other.key"], "'other.key' as the certificate's key"),
        (["--tls-cert", "absent", *TLS[2:]], "'absent' as a certificate"),
        ([*TLS, "--tls-client-ca", "ca.key"], "'ca.key' as a certificate authority"),
        (["--tls-client-ca", "ca.crt"], "needs --tls-cert"),
    ],
)
def test_unusable_certificates_stop_the_start(standalone, flags, message):
    assert message in standalone(*flags).log
