"""A Redis Cluster of three nodes, and a primary and a replica that a sentinel watches. All ask for a password."""

import shutil
import subprocess

import pytest

from certificates import Certificates
from harness import eventually, free_port

PASSWORD, SENTINEL_PASSWORD = "p@ss/of-redis", "p@ss-of-sentinels"


class Node:
    def __init__(self, group, settings, password=PASSWORD, flags=()):
        [self.port, bus], self.password, self.flags = (free_port(), free_port()), password, flags
        self.folder, self.tls = group.folder / str(self.port), group.tls
        self.folder.mkdir()
        listening = f"port {self.port}"
        if self.tls:
            files = "\n".join(f"tls-{name}-file {self.tls / name}" for name in ("cert", "key", "ca-cert"))
            listening = (
                f"port 0\ntls-port {self.port}\n{files}\ntls-auth-clients no\ntls-replication yes\ntls-cluster yes"
            )
        config = f"bind 127.0.0.1\n{listening}\nrequirepass {password}\n{settings.format(bus=bus)}\n"
        (self.folder / "redis.conf").write_text(config)
        self.start()
        group.stack.callback(self.kill)

    def start(self):
        command = ["redis-server", "./redis.conf", *self.flags]
        self.process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL)
        eventually(lambda: self.run("PING") == "PONG")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def run(self, *words, script=None):
        tls = ["--tls", "--cacert", self.tls / "ca-cert"] if self.tls else []
        command = ["redis-cli", "-h", "127.0.0.1", "-p", str(self.port), "-a", self.password, *tls, "--raw", *words]
        return subprocess.run(command, input=script, capture_output=True, text=True).stdout.strip()


class Group:
    def __init__(self, folder, stack, has_tls):
        if not shutil.which("redis-server"):
            pytest.skip("needs redis-server")
        self.folder, self.stack, self.tls = folder, stack, folder if has_tls else None
        made = Certificates()
        for name, text in {"cert": made.certificate, "key": made.key, "ca-cert": made.authority}.items():
            (folder / name).write_text(text)

    def _table(self, kind, nodes, end=""):
        hosts = ",".join(f"127.0.0.1:{node.port}" for node in nodes)
        url = f"redis{'s' if self.tls else ''}+{kind}://:p%40ss%2Fof-redis@{hosts}{end}"
        trust = f"ca_file = '{self.tls}/ca-cert'" if self.tls else ""
        return f"[store]\nurl = '{url}'\ntimeout_ms = 30000\n{trust}\n"


class Cluster(Group):
    def __init__(self, folder, stack, has_tls=False):
        super().__init__(folder, stack, has_tls)
        settings = "cluster-enabled yes\ncluster-port {bus}\nappendonly yes\nappendfsync no\nmaxmemory 64mb"
        self.nodes = [Node(self, settings) for _ in range(3)]
        addresses = [f"127.0.0.1:{node.port}" for node in self.nodes]
        assert "slots covered" in self.nodes[0].run("--cluster", "create", *addresses, "--cluster-yes")
        self.recover()

    def table(self):
        return self._table("cluster", self.nodes[:2])

    def primaries(self):
        return self.nodes

    def victim(self):
        """The node that has the counters of teams."""
        return next(node for node in self.nodes if node.run("KEYS", "*search*month*"))

    def recover(self):
        for node in self.nodes:
            if node.process.poll() is not None:
                node.start()
        eventually(lambda: all("cluster_state:ok" in node.run("CLUSTER", "INFO") for node in self.nodes))


class Sentinels(Group):
    def __init__(self, folder, stack, has_tls=False):
        super().__init__(folder, stack, has_tls)
        common = f'save ""\nrepl-diskless-sync-delay 0\nmasterauth {PASSWORD}\n'
        first = Node(self, common)
        self.nodes = [first, Node(self, f"{common}replicaof 127.0.0.1 {first.port}")]
        eventually(lambda: "state=online" in first.run("INFO", "replication"))
        watching = f"""
            sentinel monitor main 127.0.0.1 {first.port} 1
            sentinel auth-pass main {PASSWORD}
            sentinel down-after-milliseconds main 3000
            sentinel failover-timeout main 10000"""
        # The first watches nothing, so a gateway has to go on to the second.
        self.sentinels = [Node(self, it, SENTINEL_PASSWORD, ["--sentinel"]) for it in ("", watching)]

    def table(self):
        return self._table("sentinel", self.sentinels, "/main/2?sentinel_password=p%40ss-of-sentinels")

    def primaries(self):
        port = self.sentinels[1].run("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main").split()[1]
        return [node for node in self.nodes if str(node.port) == port]

    def victim(self):
        """The primary, once its replica has all that it has and is known to the sentinel."""
        eventually(lambda: "master-link-status\nok" in self.sentinels[1].run("SENTINEL", "REPLICAS", "main"))
        eventually(lambda: self.primaries()[0].run(script="SET mark 1\nWAIT 1 1000\n").split() == ["OK", "1"])
        return self.primaries()[0]

    def recover(self):
        eventually(lambda: self.primaries()[0].process.poll() is None)
