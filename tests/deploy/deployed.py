"""What the tests of deploy/ share."""

import shutil
import subprocess

import pytest
import yaml
from support import ROOT

import jagfeed

DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm" / "jagfeed"


def needs(program):
    reason = f"needs {program}, which ./dev deploy installs if it has micromamba"
    return pytest.mark.skipif(not shutil.which(program), reason=reason)


class CommandError(Exception):
    pass


def run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    if done.returncode:
        raise CommandError(f"{command[0]} gave {done.returncode}: {done.stdout}{done.stderr}")
    return done.stdout


def by_kind(text):
    objects = {}
    for found in filter(None, yaml.safe_load_all(text)):
        objects.setdefault(found["kind"], {})[found["metadata"]["name"]] = found
    return objects


def render(settings="", release="jagfeed"):
    return by_kind(run("helm", "template", release, CHART, "--namespace=ml", f"--set={settings}"))


def connect(address, secrets, role="writers"):
    tls = jagfeed.Tls(secrets / "ca.crt")
    return jagfeed.connect(address, token=secrets / role, tls=tls, shared_memory=False, timeout=20)
