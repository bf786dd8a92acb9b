"""What the servers say of themselves, of their cluster, and of each stream and consumer."""

import hashlib
import os
import re
import string
from concurrent.futures import ThreadPoolExecutor

from natsclient import Client, Failed, Refused

# A replica under load is seldom current at the very instant that it is asked about.
SMALL_LAG, RECENT_NANOSECONDS = 100, 3e9
# This and its ID name a server that is no instance, and that no other has heard from.
NAMELESS = "peer:"


def connect_system(member, **options):
    return Client(member["address"], member["ports"]["client"], "system", os.environ["EBB_SECRET_SYSTEM"], **options)


def connect_user(member, password=None):
    return Client(member["address"], member["ports"]["client"], os.environ.get("EBB_USER"), password or os.environ.get("EBB_PASSWORD"))


def peer_id(name):
    """Returns the cluster's own ID of a server, which it derives from the name."""
    if name.startswith(NAMELESS):
        return name[len(NAMELESS):]
    digits = string.digits + string.ascii_uppercase + string.ascii_lowercase
    return "".join(digits[byte % len(digits)] for byte in hashlib.sha256(name.encode()).digest()[:8])


def name_peers(report, names):
    """A server knows a peer only by its ID until it has heard from it, as one that has been down since its own start.
    Such a peer would seem to have left. This gives it its name, from those by ID, wherever a report has it."""
    if isinstance(report, dict):
        unknown = re.fullmatch(r"Server name unknown .*peerID: (\w+)\)", str(report.get("name")))
        if unknown:
            report["name"] = names.get(unknown[1], NAMELESS + unknown[1])
        report = list(report.values())
    for part in report if isinstance(report, list) else []:
        name_peers(part, names)


def keeps_up(peer):
    return peer["current"] or not peer.get("offline") and 0 < peer.get("lag", 0) <= SMALL_LAG and 0 < peer["active"] < RECENT_NANOSECONDS


class Server:
    def __init__(self, member):
        self.member, self.name = member, f"{member['name']}-{member['id'][:6]}"
        self.up, self.unknown, self.trouble, self.state, self.routes = False, False, "", {}, []
        try:
            self.system = connect_system(member)
            if self.system.info["server_name"] != self.name:
                raise ConnectionError(f"{self.system.info['server_name']} answers in its place")
            self.state = self.system.ask_itself("JSZ", {"consumer": True, "config": True})
            self.routes = [route["remote_name"] for route in self.system.ask_itself("ROUTEZ").get("routes") or []]
            self.up = True
            self.trouble = self.system.ask_itself("HEALTHZ").get("error", "")
            self.user = connect_user(member)
        except Refused as refusal:
            self.unknown, self.trouble = True, f"ebb cannot log in: {refusal}"
        except (OSError, Failed) as error:
            self.trouble = str(error)

    def groups(self):
        """Yields each stream and consumer that it has a replica of."""
        for account in self.state.get("account_details", []):
            for stream in account.get("stream_detail", []):
                title, wanted = f"stream {stream['name']}", stream["config"]["num_replicas"]
                yield Group(self, (account["name"], stream["name"]), title, wanted, stream.get("cluster", {}))
                for consumer in stream.get("consumer_detail", []):
                    key = (account["name"], stream["name"], consumer["name"])
                    yield Group(self, key, f"consumer {consumer['name']} of {title}", 1, consumer.get("cluster", {}))


class Group:
    """The replicas of a stream or a consumer, as one of them sees them."""

    def __init__(self, server, key, title, wanted, cluster):
        self.server, self.key, self.title, self.wanted = server, key, title, wanted
        self.leads = cluster.get("leader") == server.name
        self.peers = cluster.get("replicas", [])
        self.moving = "desired" in cluster
        self.desired = [peer.get("name") for peer in cluster.get("desired", {}).get("replicas", [])]

    def is_on(self, name):
        return self.server.name == name or any(peer["name"] == name for peer in self.peers)

    def fault(self):
        behind = [peer["name"] for peer in self.peers if not keeps_up(peer)]
        if not self.leads:
            return f"{self.title} has no leader"
        if self.moving:
            return f"{self.title} is moving"
        if behind:
            return f"{self.title} is not current on {behind[0]}"
        return f"{self.title} lacks a replica" if 1 + len(self.peers) < self.wanted else ""


class Survey:
    def __init__(self, members):
        with ThreadPoolExecutor(max(1, len(members))) as pool:
            self.servers = list(pool.map(Server, members))
        name_peers([s.state for s in self.servers], {peer_id(s.name): s.name for s in self.servers})
        self.leader = next((s for s in self.servers if s.state.get("meta_cluster", {}).get("leader") == s.name), None)
        self.peers = {}
        if self.leader:
            self.peers = {peer["name"]: peer for peer in self.leader.state["meta_cluster"].get("replicas", [])}
            self.peers[self.leader.name] = {"current": True}
        self.groups = {}
        for server in self.servers:
            for group in server.groups() if server.name in self.peers else []:
                if group.leads or group.key not in self.groups:
                    self.groups[group.key] = group

    def of(self, instance):
        return next(s for s in self.servers if s.member["id"] == instance["id"])

    def fault(self, server):
        if server.trouble:
            return server.trouble
        if not self.leader:
            return "the cluster has no leader"
        if server.name not in self.peers:
            return "it is not a member of the cluster"
        return "" if keeps_up(self.peers[server.name]) else "it is behind its cluster"

    def unseen(self):
        """Says which data may be on a server that does not answer, and nowhere else."""
        if not hasattr(self.leader, "user"):
            return f"the streams cannot be listed: {self.leader.trouble}"
        names, answering = [], [s.name for s in self.servers if s.up]
        while True:
            try:
                page = self.leader.user.request("$JS.API.STREAM.NAMES", {"offset": len(names)})
            except (OSError, Failed) as error:
                return f"the streams cannot be listed: {error}"
            names += page["streams"] or []
            if not page["streams"] or len(names) >= page["total"]:
                break
        for name in names:
            if ("APP", name) not in self.groups:
                return f"stream {name} has no replica on a server that answers"
        others = [a["name"] for a in self.leader.state.get("account_details", []) if a["name"] != "APP"]
        if others and not set(self.peers) <= set(answering):
            return f"a server is down, and the streams of account {others[0]} cannot be listed"
        return ""

    def unrouted(self):
        """Says which server lacks one of the connections to another. It passes no request on by a third."""
        members = [s for s in self.servers if s.up and s.name in self.peers]
        routes = {(a.member["name"], b.member["name"]): a.routes.count(b.name) for a in members for b in members if a is not b}
        return next((f"{a} is still connecting to {b}" for (a, b), count in routes.items() if count < max(1, *routes.values())), "")

    def unsettled(self):
        return self.unseen() or self.unrouted() or next(filter(None, (group.fault() for group in self.groups.values())), "")
