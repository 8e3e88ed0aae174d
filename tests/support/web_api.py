"""The HTTP calls that the host's pages make, without a browser."""

import json
import uuid
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener


class WebApi:
    def __init__(self, login_url):
        self._opener = build_opener(ProxyHandler({}), HTTPCookieProcessor())
        self._opener.open(login_url).close()
        self._base_url = login_url.partition("?")[0]

    def get(self, path):
        with self._opener.open(f"{self._base_url}api/{path}") as response:
            return json.load(response)

    def post(self, path, body):
        request = Request(
            f"{self._base_url}api/{path}", json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        with self._opener.open(request) as response:
            return json.load(response)

    def call(self, method, **request):
        message = {"type": "client-request", "rpcId": str(uuid.uuid4()), "method": method}
        result = self.post(method, message | {"payload": {"args": {"request": request}}})["result"]
        assert result["ok"], result
        return result["value"]

    def send_prompt(self, session_id, text):
        content = [{"type": "text", "text": text}]
        self.call("session/prompt", requestId=str(uuid.uuid4()), sessionId=session_id, mode="queue", content=content)

    def start(self, project, title, prompt):
        """Start a conversation in the directory `project`, and return its id."""
        project.mkdir(exist_ok=True)
        workspace_id = self.call("workspace/create", path=str(project))["workspace"]["workspaceId"]
        session_id = self.call("session/create", workspaceId=workspace_id)["sessionId"]
        self.call("session/rename", sessionId=session_id, title=title)
        self.send_prompt(session_id, prompt)
        return session_id
