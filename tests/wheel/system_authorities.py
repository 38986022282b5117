"""Checks that TLS trusts the system's authorities. It adds one, so run it only in a clean root."""

import os
import subprocess
import sys

CERTIFICATE = "/usr/local/share/ca-certificates/test.crt"
# In a process of its own, as gRPC reads the authorities only once.
CONNECT = "import jagfeed, sys; jagfeed.connect(sys.argv[1], tls=jagfeed.Tls(), timeout=1)"


def run(*command):
    return subprocess.run(command, capture_output=True, text=True)


assert os.getpid() == 1, "this is not a clean root"
assert not os.path.exists("/usr/share/grpc")
request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key"
run(*request.split(), "-addext", "subjectAltName=IP:127.0.0.1", "-out", CERTIFICATE)
flags = ["--in-memory", "--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]
flags += ["--tls-cert", CERTIFICATE, "--tls-key", "key", "--log-level", "warning"]
# It ends with this process, which is the first of its namespace.
server = subprocess.Popen(["/venv/bin/jagfeed-server", *flags], stdout=subprocess.PIPE, text=True)
connect = [sys.executable, "-c", CONNECT, server.stdout.readline().split()[-1]]

assert "certificate verify failed" in run(*connect).stderr
run("update-ca-certificates").check_returncode()
subprocess.run(connect, check=True)
print("TLS trusts the system's authorities.")
