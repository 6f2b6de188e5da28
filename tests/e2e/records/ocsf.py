"""Checks each line of stdin against OCSF's JSON Schema of its class and profiles, and prints the classes seen."""

import functools
import json
import sys

from jsonschema import Draft202012Validator
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

ocsf = OcsfJsonSchemaEmbedded(get_ocsf_schema(version="1.8.0"))


@functools.cache
def validator(class_uid, *profiles):
    return Draft202012Validator(ocsf.get_class_schema(ocsf.lookup_class_name_from_uid(class_uid), list(profiles)))


classes = set()
for line in sys.stdin:
    event = json.loads(line)
    classes.add(event["class_uid"])
    for error in validator(event["class_uid"], *event["metadata"]["profiles"]).iter_errors(event):
        sys.exit(f"{error.json_path}: {error.message[:300]}\n{line}")
print(*sorted(classes))
