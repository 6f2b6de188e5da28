"""Token endpoints, and an API that takes their tokens. Runs in a folder that the test made, and prints its port.

The test steers it with files there: `lifetime` holds seconds, and `broken` and `held` need only exist.
"""

import base64
import datetime
import hashlib
import http.server
import json
import pathlib
import ssl
import sys
import threading
import time
import urllib.parse

import jwt
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import rsa

CLIENT = ("lab client", "lab-real +:/secret")
AWS_KEY = ("AKIALABREAL", "lab-real-aws-secret")
KEY = rsa.generate_private_key(65537, 2048)
tokens, lock, login = [], threading.Lock(), {"next": sys.argv[4]}


class Refused(Exception):
    pass


def require(condition, error):
    if not condition:
        raise Refused(error)


def log(line):
    with open("log", "a") as file:
        print(line, file=file)


def issue(kind):
    tokens.append(f"lab-real-access-{kind}-{len(tokens) + 1}")
    lifetime = pathlib.Path("lifetime").read_text()
    log(f"issued {kind} {lifetime}".strip())
    return tokens[-1], int(lifetime or 3600)


def verified(token, **expected):
    claims = jwt.decode(token, KEY.public_key(), ["RS256"], {"require": ["iat", "exp"]}, **expected)
    return claims, claims["exp"] - claims["iat"]


class Exchange(http.server.BaseHTTPRequestHandler):
    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        route = getattr(self, "at_" + self.path.split("/")[1].split("?")[0])
        try:
            status, reply = 200, route()
        except (Refused, jwt.PyJWTError) as error:
            log(f"refused {error}")
            # As careless as a server can be.
            status, reply = 400, {"error": str(error), "error_description": f"{self.headers} {self.body}"}
        reply = reply.encode() if isinstance(reply, str) else json.dumps(reply).encode()
        self.send_response_only(status)
        self.send_header("Content-Length", len(reply))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = do_PUT = serve

    def fields(self):
        if self.headers["Content-Type"] == "application/json":
            return json.loads(self.body)
        require(self.headers["Content-Type"] == "application/x-www-form-urlencoded", "invalid_request")
        return dict(urllib.parse.parse_qsl(self.body.decode()))

    def client(self, fields):
        if "Authorization" not in self.headers:
            return fields.get("client_id"), fields.get("client_secret")
        pair = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        return tuple(map(urllib.parse.unquote_plus, pair.split(":")))

    def at_api(self):
        token = self.headers["Authorization"].split()[1]
        require(token in tokens, "not a token")
        return token.removeprefix("lab-real-access-") + "\n"

    def at_client(self):
        fields = self.fields()
        require(not pathlib.Path("broken").exists(), "temporarily_unavailable")
        require(self.client(fields) == CLIENT, "invalid_client")
        require(fields["grant_type"] == "client_credentials", "unsupported_grant_type")
        require((fields["scope"], fields["audience"]) == ("read write", "lab"), "invalid_scope")
        token, seconds = issue("basic" if "Authorization" in self.headers else "body")
        return {"access_token": token, "token_type": "Bearer", "expires_in": str(seconds)}

    def at_login(self):
        fields = self.fields()
        require(fields["grant_type"] == "refresh_token" and fields["client_id"], "invalid_request")
        with lock:
            require(fields["refresh_token"] == login["next"], "refresh_token_reused")
            login["next"] = successor = f"lab-real-refresh-{len(tokens)}"
            token, seconds = issue("login")
        if pathlib.Path("held").exists():
            log("held")
            while pathlib.Path("held").exists():
                time.sleep(0.02)
        return {"access_token": token, "refresh_token": successor, "token_type": "Bearer", "expires_in": seconds}

    def at_google(self):
        fields = self.fields()
        require(fields["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer", "unsupported_grant_type")
        require(jwt.get_unverified_header(fields["assertion"])["kid"] == "key-1", "invalid_grant")
        expected = {"audience": "https://oauth2.googleapis.com/token", "issuer": "robot@example.test"}
        claims, life = verified(fields["assertion"], **expected)
        require(life <= 3600 and (claims["scope"], claims["sub"]) == ("one two", "user@example.test"), "invalid_scope")
        token, seconds = issue("google")
        return {"access_token": token, "token_type": "Bearer", "expires_in": seconds}

    def at_app(self):
        require(self.path == "/app/installations/42/access_tokens" and self.headers["User-Agent"], "Not Found")
        claims, _ = verified(self.headers["Authorization"].removeprefix("Bearer "), issuer="7")
        require(claims["exp"] <= time.time() + 600, "too far in the future")
        require(self.fields() == {"repositories": ["app"], "permissions": {"contents": "read"}}, "not limited")
        token, seconds = issue("github")
        expiry = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=seconds)
        return {"token": token, "expires_at": expiry.strftime("%Y-%m-%dT%H:%M:%SZ")}

    def at_aws(self):
        """Has botocore sign what arrived, and says what that was."""
        from botocore import auth, awsrequest, credentials

        said = dict(part.strip(",").split("=") for part in self.headers["Authorization"].split()[1:])
        key_id, _, region, service, _ = said["Credential"].split("/")
        headers = {name: self.headers[name] for name in said["SignedHeaders"].split(";")}
        request = awsrequest.AWSRequest(self.command, f"https://{self.headers['Host']}{self.path}", headers, self.body)
        request.context["timestamp"] = self.headers["X-Amz-Date"]
        signer = (auth.S3SigV4Auth if service == "s3" else auth.SigV4Auth)(credentials.Credentials(*AWS_KEY), service, region)
        signature = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
        require((key_id, signature) == (AWS_KEY[0], said["Signature"]), "SignatureDoesNotMatch")
        payload = self.headers["X-Amz-Content-Sha256"]
        log(f"signed {service} {region} {self.path} {'hash' if payload == hashlib.sha256(self.body).hexdigest() else payload}")
        return ""


server = http.server.ThreadingHTTPServer((sys.argv[1], 0), Exchange)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(sys.argv[2], sys.argv[3])
server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
pkcs1, pkcs8 = (
    KEY.private_bytes(pem.Encoding.PEM, form, pem.NoEncryption()).decode()
    for form in (pem.PrivateFormat.TraditionalOpenSSL, pem.PrivateFormat.PKCS8)
)
account = {"type": "service_account", "client_email": "robot@example.test", "private_key_id": "key-1"}
account |= {"private_key": pkcs8, "token_uri": f"https://origin.example.test:{server.server_port}/google"}
for name, text in {"app.pem": pkcs1, "google.json": json.dumps(account, indent=2), "lifetime": "", "log": ""}.items():
    pathlib.Path(name).write_text(text)
print(server.server_port, flush=True)
server.serve_forever()
