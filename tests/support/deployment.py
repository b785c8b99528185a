"""What stands around a deployed server: TLS, the shipped nginx, a PostgreSQL cluster and other processes."""

import os
import shutil
import ssl
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
import trustme

from support.servers import Server, eventually, reserved_port


@pytest.fixture
def tls(tmp_path):
    """A client's context, for the certificate in cert.pem and key.pem."""
    authority = trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    issued.private_key_pem.write_to_path(tmp_path / "key.pem")
    authority.configure_trust(context := ssl.create_default_context())
    return context


def descendants(pid):
    children = [
        int(child) for each in Path(f"/proc/{pid}/task").glob("*/children") for child in each.read_text().split()
    ]
    return [each for child in children for each in (child, *descendants(child))]


def alive(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


@contextmanager
def behind_nginx(first, second, folder, tls):
    """Both servers as one. `folder` holds the certificate of `tls`."""
    if not (nginx := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
        pytest.skip("nginx is not installed")
    with ExitStack() as stack:
        address = f"127.0.0.1:{stack.enter_context(reserved_port())}"
        shipped = (Path(__file__).parents[2] / "deploy" / "nginx.conf").read_text()
        changes = {"127.0.0.1:8000": first.url[7:], "127.0.0.1:8001": second.url[7:], "443 ssl": f"{address} ssl"}
        for old, new in (changes | {"/etc/radiofix": str(folder)}).items():
            shipped = shipped.replace(old, new)
        folders = "".join(
            f"{each}_temp_path {folder}/{each};" for each in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        main = f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ {folders} {shipped} }}"
        (folder / "nginx.conf").write_text(main)
        process = stack.enter_context(subprocess.Popen([nginx, "-e", "stderr", "-c", folder / "nginx.conf"]))
        stack.callback(process.terminate)
        eventually(lambda: (folder / "pid").exists() or process.poll() is not None)
        yield Server(f"https://{address}", first.location, stack, tls)


class Cluster:
    """A PostgreSQL that listens only on a socket in its own folder."""

    def __init__(self, folder, programs):
        self._folder, self._programs = folder, programs
        self._user = "postgres" if os.getuid() == 0 else None  # it refuses to run as root
        shutil.chown(folder, self._user or os.getuid())
        self._run("initdb", "--auth", "trust", "--username", "postgres", "--encoding", "UTF8", "--no-sync")
        self.url = f"postgresql://postgres@/postgres?host={folder}"

    def start(self):
        self._run("pg_ctl", "-l", "log", "-o", f"-k {self._folder} -c listen_addresses=''", "--wait", "start")

    def crash(self, check=True):
        """With no checkpoint, so that the next start replays the log."""
        self._run("pg_ctl", "-m", "immediate", "stop", check=check)

    def _run(self, program, *arguments, check=True):
        command = [self._programs / program, "-D", self._folder, *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, stdout=subprocess.DEVNULL, check=check)


@pytest.fixture
def cluster():
    """A running one of the test's own."""
    if not (found := shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)):
        pytest.skip("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory(prefix="radiofix-") as folder:  # only its owner can enter pytest's
        made = Cluster(folder, Path(found).parent)
        try:
            made.start()
            yield made
        finally:
            made.crash(check=False)
