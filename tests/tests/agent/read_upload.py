"""Decodes upload bodies with other projects' libraries, and prints `SERVICE CPU_NS` for each profile.

Usage: read_upload.py otlp|pyroscope FILE...
"""

import gzip
import re
import sys
import uuid
from pathlib import Path
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import (
    ExportProfilesServiceRequest,
)


def read_otlp(body: bytes) -> None:
    request = ExportProfilesServiceRequest.FromString(gzip.decompress(body))
    strings = request.dictionary.string_table
    for resource in request.resource_profiles:
        attributes = {it.key: it.value.string_value for it in resource.resource.attributes}
        for profile in resource.scope_profiles[0].profiles:
            total = sum(sum(sample.values) for sample in profile.samples)
            if strings[profile.sample_type.unit_strindex] != "nanoseconds":
                total *= profile.period
            print(attributes["service.name"], total)


def fields(message: bytes, number: int) -> list[Any]:
    found = UnknownFieldSet(Empty.FromString(message))
    return [field.data for field in found if field.field_number == number]


def unpack(packed: bytes) -> list[int]:
    numbers, number, shift = [], 0, 0
    for byte in packed:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            numbers.append(number)
            number = shift = 0
    return numbers


def read_pyroscope(body: bytes) -> None:
    for series in fields(body, 1):
        labels = {fields(it, 1)[0]: fields(it, 2)[0] for it in fields(series, 1)}
        assert labels[b"__name__"] == b"process_cpu" and len(labels) <= 30
        for pushed in fields(series, 2):
            uuid.UUID(fields(pushed, 2)[0].decode())
            pprof = gzip.decompress(fields(pushed, 1)[0])
            samples = fields(pprof, 2)
            assert len(pprof) <= 2 << 20 and 0 < len(samples) <= 16_000
            strings = fields(pprof, 6)
            for sample in samples:
                keys = [strings[fields(label, 1)[0]] for label in fields(sample, 3)]
                assert all(re.fullmatch(rb"[a-zA-Z]\w*", key) for key in keys)
                assert b"thread_type" in keys and len(keys) == len(set(keys)) <= 30 - len(labels)
            total = sum(unpack(fields(sample, 2)[0])[1] for sample in samples)
            print(labels[b"service_name"].decode(), total)


for path in sys.argv[2:]:
    {"otlp": read_otlp, "pyroscope": read_pyroscope}[sys.argv[1]](Path(path).read_bytes())
