"""Validates an OpenAPI description, and real answers against its schemas."""

import json
import sys
from pathlib import Path

import jsonschema
import openapi_spec_validator

description, answers = json.loads(Path(sys.argv[1]).read_bytes())
openapi_spec_validator.validate(description)


def closed(schema):
    """The schema, refusing members that it does not name."""
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if "allOf" in schema:
        named = description["components"]["schemas"]
        parts = [named[part["$ref"].rsplit("/", 1)[1]] if "$ref" in part else part for part in schema["allOf"]]
        schema = {
            "type": "object",
            "properties": {name: value for part in parts for name, value in part["properties"].items()},
            "required": [name for part in parts for name in part.get("required", [])],
        }
    extra = {"additionalProperties": False} if "properties" in schema else {}
    return extra | {key: closed(value) for key, value in schema.items()}


components = closed(description["components"])
with_body = [answer for answer in answers if answer["body"] is not None]
assert len(with_body) > 50
for answer in with_body:
    response = description["paths"][answer["path"]][answer["method"]]["responses"][answer["status"]]
    schema = response["content"][answer["media"]]["schema"] | {"components": components}
    for error in jsonschema.Draft202012Validator(schema).iter_errors(answer["body"]):
        sys.exit(f"{answer['method']} {answer['target']}: {error}")
