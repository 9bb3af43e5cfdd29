"""decode_perfetto.py TRACE: decodes it with Perfetto's published protos, and prints a JSON row for each event.

It fails on an unknown field, an id that is used before its definition, or a slice that does not end.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

Row = dict[str, Any]


class Decoder:
    def __init__(self) -> None:
        self.interned: dict[str, dict[int, Any]] = defaultdict(dict)
        self.tracks: dict[int, Row] = {0: {"process": None}}
        self.processes: dict[int, str] = {}
        self.threads: dict[tuple[int, int], Row] = {}
        self.open: dict[int, list[Row]] = defaultdict(list)
        self.rows: list[Row] = []

    def text(self, table: str, iid: int) -> str:
        entry = self.interned[table][iid]
        return str(entry.name if hasattr(entry, "name") else entry.str.decode())

    def describe(self, track: Any) -> None:
        if track.HasField("process"):
            assert track.process.pid not in self.processes
            self.processes[track.process.pid] = track.process.process_name
            place = {"process": track.process.process_name}
        elif track.HasField("thread"):
            place = {"process": self.processes[track.thread.pid], "track": track.thread.thread_name}
            self.threads[track.thread.pid, track.thread.tid] = place
        else:
            place = self.tracks[track.parent_uuid] | {"track": track.name}
        self.tracks[track.uuid] = place

    def add(self, kind: str, time: int, place: Row, **fields: Any) -> Row:
        self.rows.append({"kind": kind, "time": time, "name": None, "track": None} | place | fields)
        return self.rows[-1]

    def sample(self, time: int, sample: Any) -> None:
        frames = [self.interned["frames"][iid] for iid in self.interned["callstacks"][sample.callstack_iid].frame_ids]
        assert all(frame.mapping_id in self.interned["mappings"] for frame in frames)
        stack = ";".join(self.text("function_names", frame.function_name_id) for frame in frames)
        self.add("sample", time, self.threads[sample.pid, sample.tid], name=stack)

    def event(self, time: int, event: Any) -> None:
        place = self.tracks[event.track_uuid]
        if event.type == TrackEvent.TYPE_COUNTER:
            self.add("counter", time, place, value=event.double_counter_value)
        elif event.type == TrackEvent.TYPE_SLICE_END:
            row = self.open[event.track_uuid].pop()
            assert time >= row["time"]
            row["duration_s"] = (time - row["time"]) / 1e9
        else:
            fields: Row = {"name": self.text("event_names", event.name_iid), "calls": 1, "bytes": 0}
            for it in event.debug_annotations:
                text = it.string_value_iid and self.text("debug_annotation_string_values", it.string_value_iid)
                fields[self.text("debug_annotation_names", it.name_iid)] = text or it.int_value
            fields["flow"] = next(iter([*event.flow_ids, *event.terminating_flow_ids]), None)
            row = self.add(self.text("event_categories", event.category_iids[0]), time, place, **fields)
            if event.type == TrackEvent.TYPE_SLICE_BEGIN:
                self.open[event.track_uuid].append(row)

    def packet(self, packet: Any) -> None:
        for field, entries in packet.interned_data.ListFields():
            self.interned[field.name].update((entry.iid, entry) for entry in entries)
        if packet.HasField("track_descriptor"):
            self.describe(packet.track_descriptor)
        elif packet.HasField("perf_sample"):
            self.sample(packet.timestamp, packet.perf_sample)
        elif packet.HasField("track_event"):
            self.event(packet.timestamp, packet.track_event)


def main() -> None:
    trace = Trace.FromString(Path(sys.argv[1]).read_bytes())
    size = len(trace.SerializeToString())
    trace.DiscardUnknownFields()
    assert len(trace.SerializeToString()) == size
    decoder = Decoder()
    for packet in trace.packet:
        decoder.packet(packet)
    assert not any(decoder.open.values())
    print(json.dumps(decoder.rows))


main()
