"""GitHub: the private repositories under `git/`, their LFS objects under `lfs/`, and a little of the API."""

import base64
import json
import os
import subprocess

DOWNLOADS, UPLOADS = "github-cloud.githubusercontent.com", "github-cloud.s3.amazonaws.com"


def site(http):
    login = base64.b64encode(f"x-access-token:{http.keys['github']}".encode()).decode()
    if http.headers["Authorization"] != f"Basic {login}":
        return http.reply(401, b"", {"WWW-Authenticate": 'Basic realm="GitHub"'})
    if "/info/lfs/" in http.route:
        return http.reply(200, lfs(json.loads(http.body)), {"Content-Type": "application/vnd.git-lfs+json"})
    cgi = {
        "GIT_PROJECT_ROOT": os.path.abspath("git"),
        "GIT_HTTP_EXPORT_ALL": "1",
        "GIT_PROTOCOL": http.headers.get("Git-Protocol", ""),
        "REMOTE_USER": "bot",
        "REQUEST_METHOD": http.command,
        "PATH_INFO": http.route,
        "QUERY_STRING": http.query,
        "CONTENT_TYPE": http.headers.get("Content-Type", ""),
    }
    output = subprocess.run(["git", "http-backend"], input=http.body, env=os.environ | cgi, stdout=subprocess.PIPE)
    head, body = output.stdout.split(b"\r\n\r\n", 1)
    headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
    http.reply(int(headers.pop("Status", "200")[:3]), body, headers)


def lfs(request):
    def actions(oid):
        if request["operation"] == "download":
            return {"download": {"href": f"https://{DOWNLOADS}/{oid}"}}
        verify = {"href": f"https://lfs.github.com/acme/app/objects/{oid}/verify"}
        return {"upload": {"href": f"https://{UPLOADS}/{oid}"}, "verify": verify}

    objects = request.get("objects", [])
    return {"objects": [each | {"authenticated": True, "actions": actions(each["oid"])} for each in objects]}


def storage(http):
    if "Authorization" in http.headers:
        return http.reply(400, b"a signed URL takes no other credential")
    os.makedirs("lfs", exist_ok=True)
    if http.command == "PUT":
        with open(f"lfs{http.route}", "wb") as file:
            file.write(http.body)
    http.reply(200, open(f"lfs{http.route}", "rb").read() if http.command == "GET" else b"")


def api(http):
    if not http.has_key("Authorization", "token {}", "github"):
        return
    if http.route == "/graphql":
        repository = {"id": "R_1", "name": "app", "owner": {"login": "acme"}, "hasIssuesEnabled": True}
        issue = {"issue": {"id": "I_1", "url": "https://github.com/acme/app/issues/7"}}
        is_mutation = json.loads(http.body)["query"].lstrip().startswith("mutation")
        return http.reply(200, {"data": {"createIssue": issue} if is_mutation else {"repository": repository}})
    if http.route == "/repos/acme/app/commits":
        return http.reply(200, [{"commit": {"message": "Shrink the connection pool"}}])
    http.reply(404, {"message": "Not Found"})


HOSTS = {
    "github.com": site,
    "api.github.com": api,
    DOWNLOADS: storage,
    UPLOADS: storage,
    "lfs.github.com": lambda http: http.reply(200, {}),
}
