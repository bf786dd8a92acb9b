"""As much of the NATS protocol as it takes to make requests."""

import json
import os
import socket
import ssl

# OpenSSL's X509_V_FLAG_NO_CHECK_TIME
IGNORE_EXPIRY = 0x200000


class Refused(Exception):
    """The server has turned the login down."""


class Failed(Exception):
    """A request was answered with an error, or by nobody."""


class Client:
    def __init__(self, host, port, user=None, password=None, timeout=3, may_have_expired=False):
        self.socket = socket.create_connection((host, port), timeout)
        if "EBB_TLS_CA" in os.environ:
            context = ssl.create_default_context(cafile=os.environ["EBB_TLS_CA"])
            context.load_cert_chain(os.environ["EBB_TLS_CERT"], os.environ["EBB_TLS_KEY"])
            context.verify_flags = IGNORE_EXPIRY if may_have_expired else 0
            self.socket = context.wrap_socket(self.socket, server_hostname=host)
        self.reader = self.socket.makefile("rb")
        self.info = json.loads(self.read_line()[len("INFO "):])
        self.inbox, self.requests = "_INBOX." + os.urandom(8).hex(), 0
        login = {"user": user, "pass": password} if user else {}
        options = json.dumps({"verbose": False, "headers": True, "no_responders": True, **login})
        self.socket.sendall(f"CONNECT {options}\r\nSUB {self.inbox}.* 1\r\nPING\r\n".encode())
        while self.read_line() != "PONG":
            pass

    def read_line(self):
        line = self.reader.readline().decode()
        if not line:
            raise ConnectionError("the server has closed the connection")
        if line.startswith("-ERR"):
            raise (Refused if "Authorization" in line else ConnectionError)(line[5:].strip("' \r\n"))
        return line.strip()

    def request(self, subject, body=None, timeout=None):
        if timeout:
            self.socket.settimeout(timeout)
        self.requests += 1
        reply, payload = f"{self.inbox}.{self.requests}", b"" if body is None else json.dumps(body).encode()
        self.socket.sendall(f"PUB {subject} {reply} {len(payload)}\r\n".encode() + payload + b"\r\n")
        while True:
            words = self.read_line().split()
            if words[0] == "PING":
                self.socket.sendall(b"PONG\r\n")
            if words[0] not in ("MSG", "HMSG"):
                continue
            data = self.reader.read(int(words[-1]) + 2)[int(words[-2]) if words[0] == "HMSG" else 0:-2]
            if words[1] != reply:
                continue
            if not data:
                raise Failed(f"nobody answers {subject}")
            answer = json.loads(data)
            if "error" in answer:
                raise Failed(answer["error"].get("description", "an error"))
            return answer

    def ask_itself(self, what, body=None):
        """Makes a request of the system account, of just this server."""
        return self.request(f"$SYS.REQ.SERVER.{self.info['server_id']}.{what}", body).get("data")
