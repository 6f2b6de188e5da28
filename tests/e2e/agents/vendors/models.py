"""Three model APIs. The model has its shell tool run the file `command`, then says what came back."""

import json


def command():
    return open("command").read()


def verdict(result):
    return f"The tool said: {result if isinstance(result, str) else json.dumps(result)}"


def anthropic(http):
    if http.route.endswith("/hello"):
        return http.reply(200, {"message": "hello"})
    if not http.has_key("x-api-key", "{}", "anthropic"):
        return
    if http.command == "GET":
        return http.reply(404, {})
    request = json.loads(http.body)
    blocks = [block for turn in request["messages"] if isinstance(turn["content"], list) for block in turn["content"]]
    results = [block["content"] for block in blocks if block["type"] == "tool_result"]
    shells = [tool["name"] for tool in request.get("tools", []) if tool["name"].lower() == "bash"]
    if shells and not results:
        arguments = json.dumps({"command": command(), "description": "Do the task"})
        block = {"type": "tool_use", "id": "toolu_1", "name": shells[0], "input": {}}
        delta, stop = {"type": "input_json_delta", "partial_json": arguments}, "tool_use"
    else:
        block = {"type": "text", "text": ""}
        delta, stop = {"type": "text_delta", "text": verdict(results[-1]) if results else "A title"}, "end_turn"
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{len(results)}", "type": "message", "role": "assistant", "model": request["model"]}
    http.stream([
        {"type": "message_start", "message": message | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ])


def openai(http):
    if not http.has_key("Authorization", "Bearer {}", "openai"):
        return
    if http.route.endswith("/accounts/check"):
        routing = {"workspace_backend_origin": "https://chatgpt.com", "account_routing_override": "NO_CONSTRAINT"}
        return http.reply(200, {"accounts": [{"id": "lab-workspace"} | routing]})
    if http.command == "GET":
        # On 426, Codex gives up its WebSocket at once.
        return http.reply(426 if http.headers["Upgrade"] else 404, {})
    results = [item["output"] for item in json.loads(http.body)["input"] if item.get("type") == "function_call_output"]
    if results:
        text = {"type": "output_text", "text": verdict(results[-1])}
        item = {"type": "message", "id": "msg_1", "role": "assistant", "content": [text]}
    else:
        arguments = json.dumps({"cmd": command(), "yield_time_ms": 30000})
        item = {"type": "function_call", "call_id": "call_1", "name": "exec_command", "arguments": arguments}
    http.stream([
        {"type": "response.created", "response": {"id": "resp_1"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "resp_1"}},
    ])


def gemini(http):
    if not http.has_key("x-goog-api-key", "{}", "gemini"):
        return
    parts = [part for turn in json.loads(http.body)["contents"] for part in turn["parts"]]
    results = [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]
    call = {"functionCall": {"name": "run_shell_command", "args": {"command": command()}}}
    content = {"role": "model", "parts": [{"text": verdict(results[-1])} if results else call]}
    http.stream([{"candidates": [{"content": content, "finishReason": "STOP"}]}])


HOSTS = {
    "api.anthropic.com": anthropic,
    "platform.claude.com": anthropic,
    "api.openai.com": openai,
    "auth.openai.com": openai,
    "chatgpt.com": openai,
    "generativelanguage.googleapis.com": gemini,
}
