"""Holds a collector to the OpenAPI description that it serves.

Usage: check_openapi.py URL ROUTER_SOURCE, in a folder with the tokens `read` and `write`, and
the bodies `batches` and `symbols`.
"""

import json
import re
import sys
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import jsonschema
import openapi_spec_validator

BUILD_ID = "abcd1234"
TOKENS = {f"{kind}Token": Path(kind).read_text() for kind in ["read", "write"]}


def send(method, target, headers, body=None):
    connection = HTTPConnection(urlsplit(sys.argv[1]).netloc)
    connection.request(method.upper(), target, body, headers)
    answer = connection.getresponse()
    return answer, answer.read()


SPEC = json.loads(send("get", "/v1/openapi.json", {})[1])


def resolved(item):
    if "$ref" not in item:
        return item
    _, _, kind, name = item["$ref"].split("/")
    return SPEC["components"][kind][name]


def expect(status, path, method, headers, query=None, body=None):
    """The answer must have this status, and be as the description says."""
    answer, content = send(method, f"{path}?{urlencode(query or {}, doseq=True)}", headers, body)
    assert answer.status == status, (method, path, query, answer.status, content)
    described = resolved(SPEC["paths"][path][method]["responses"][str(status)])
    for name in described.get("headers", {}):
        int(answer.headers[name])
    if "content" not in described:
        assert not content
        return content
    media_type = answer.headers.get_content_type()
    schema = described["content"][media_type].get("schema", {})
    if media_type == "application/json":
        jsonschema.validate(json.loads(content), schema)
    return content


def check_query(path, headers, parameters):
    for parameter in parameters:
        example = parameter["example"]
        jsonschema.validate(example, parameter["schema"])
        value = example if parameter.get("explode", True) else ",".join(example)
        needed = {"during": "request"} if "needs `during`" in parameter["description"] else {}
        expect(200, path, "get", headers, {parameter["name"]: value, **needed})
        if choices := parameter["schema"].get("items", {}).get("enum"):
            refusal = expect(400, path, "get", headers, {parameter["name"]: "?"})
            assert set(listed(refusal)) == set(choices)
    refusal = expect(400, path, "get", headers, {"unknown": "1"})
    assert set(listed(refusal)) <= {parameter["name"] for parameter in parameters}, refusal


def listed(refusal):
    return refusal.decode().split("choose from ")[1].strip().split(", ")


def check(path, method, operation):
    parameters = [resolved(parameter) for parameter in operation.get("parameters", [])]
    required = [parameter for parameter in parameters if parameter.get("required")]
    headers = {it["name"]: it["schema"]["const"] for it in required if it["in"] == "header"}
    for name in next(iter(operation.get("security", SPEC["security"])), []):
        expect(401, path, method, headers)
        for other in TOKENS.keys() - {name}:
            wrong = {"Authorization": f"Bearer {TOKENS[other]}"}
            status = send(method, path, wrong)[0].status
            assert status in (401, 403)
            expect(status, path, method, wrong)
        headers["Authorization"] = f"Bearer {TOKENS[name]}"
    if "requestBody" in operation:
        expect(415, path, method, headers)
        [headers["Content-Type"]] = operation["requestBody"]["content"]
        query = {it["name"]: BUILD_ID for it in required if it["in"] == "query"}
        expect(400, path, method, headers, query, b"?")
        expect(200, path, method, headers, query, Path(Path(path).name).read_bytes())
        return
    expect(200, path, method, headers)
    if parameters:
        check_query(path, headers, parameters)


openapi_spec_validator.validate(SPEC)
routes = re.findall(r'\.route\(\s*"([^"]+)",\s*(\w+)\(', Path(sys.argv[2]).read_text())
assert set(routes) == {(path, method) for path in SPEC["paths"] for method in SPEC["paths"][path]}
for route_path, route_method in routes:
    check(route_path, route_method, SPEC["paths"][route_path][route_method])
