"""Prints each sample of an OTLP export as a line of JSON, with every index looked up."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import (
    ExportProfilesServiceRequest,
)

request = ExportProfilesServiceRequest.FromString(Path(sys.argv[1]).read_bytes())
tables = request.dictionary
strings = tables.string_table
for field, table in tables.ListFields():
    assert table[0] == type(table[0])(), f"{field.name} must begin with an empty entry"


def plain(value: Any) -> Any:
    return getattr(value, value.WhichOneof("value"))


def attributes(indexes: Iterable[int]) -> dict[str, Any]:
    entries = [tables.attribute_table[index] for index in indexes]
    found = {strings[entry.key_strindex]: plain(entry.value) for entry in entries}
    assert len(found) == len(entries), "a key must not repeat"
    return found


def frames(location: Any) -> Iterable[dict[str, Any]]:
    mapping = tables.mapping_table[location.mapping_index]
    for depth, line in enumerate(location.lines, start=1):
        function = tables.function_table[line.function_index]
        yield {
            "name": strings[function.name_strindex],
            "file": strings[function.filename_strindex] or None,
            "line": line.line or None,
            "inlined": depth < len(location.lines),
            "path": strings[mapping.filename_strindex],
            **attributes([*location.attribute_indices, *mapping.attribute_indices]),
        }


for resource in request.resource_profiles:
    for profile in resource.scope_profiles[0].profiles:
        for sample in profile.samples:
            stack = tables.stack_table[sample.stack_index].location_indices
            link = tables.link_table[sample.link_index]
            row = {
                "resource": {it.key: plain(it.value) for it in resource.resource.attributes},
                "sample_type": strings[profile.sample_type.type_strindex],
                "period": profile.period,
                "link": [link.trace_id.hex(), link.span_id.hex()],
                "count": sum(sample.values),
                "attributes": attributes(sample.attribute_indices),
                "frames": [it for index in stack for it in frames(tables.location_table[index])],
            }
            print(json.dumps(row))
