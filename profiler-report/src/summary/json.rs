//! `report --format json`. docs/reading.md describes the fields.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{Counters, Distribution, Group, Grower, PhaseRow, StackWeights, Summary, Weight};
use crate::stacks::{FunctionId, kind_name};

impl Summary {
    /// Each list of functions has at most `top` entries.
    pub fn to_json(&self, top: usize) -> Value {
        let (books, memory_kind) = (&self.books, self.memory_kind());
        let lost = books.lost.iter().map(|(reason, lost)| (reason.clone(), json!(lost.count)));
        let units = books.lost.iter().map(|(reason, lost)| (reason.clone(), json!(lost.unit)));
        let groups = self.groups().into_iter().map(|(labels, group)| {
            let keys = self.keys.iter().map(ToString::to_string);
            let by_key: BTreeMap<_, _> = keys.zip(labels).collect();
            merge(self.group_json(group, top), json!({"name": labels.join(","), "labels": by_key}))
        });
        let markers = self.markers.iter().map(|(name, markers)| {
            let durations = &markers.durations_ns;
            json!({
                "name": name,
                "count": markers.count,
                "late": markers.late,
                "intervals": durations.count,
                "duration_ns": (durations.count > 0).then(|| distribution_json(durations)),
            })
        });
        let waits = self.waiting.by(|cause, _| Some((cause.waker.clone(), cause.class.clone())));
        let common = json!({
            "start_ns": books.start_unix_ns,
            "end_ns": books.end_unix_ns,
            "batches": books.batches,
            "hosts": books.hosts,
            "samples_taken": books.samples_taken,
            "samples_delivered": books.samples_delivered,
            "samples_lost": books.samples_lost,
            "lost": Map::from_iter(lost),
            "lost_units": Map::from_iter(units),
            "groups": Vec::from_iter(groups),
        });
        if let Some(kind) = memory_kind {
            let memory = json!({"kind": kind.name(), "growing": self.growing_json(top)});
            return merge(merge(self.group_json(&self.all, top), common), memory);
        }
        let mut rest = json!({
            "unwound_in_kernel": books.unwound_in_kernel,
            "phases": Vec::from_iter(self.phases().iter().map(|row| self.phase_json(row, top))),
            "markers": Vec::from_iter(markers),
            "waits": waits_json(&waits.into_iter().collect(), "weight_ns"),
            "idle_ns": self.waiting.idle().ns,
            "counters": counters_json(&self.counters),
        });
        if let Some(wall_time) = self.wall_time() {
            rest["wall_time"] = json!(wall_time);
        }
        merge(merge(self.group_json(&self.all, top), common), rest)
    }

    fn growing_json(&self, top: usize) -> Option<Vec<Value>> {
        let growth = self.growth.as_ref().filter(|growth| growth.can_tell())?;
        let grower = |it: Grower| {
            let calls = growth.stacks.calls(it.stack).iter();
            json!({
                "stack": Vec::from_iter(calls.map(|call| &growth.stacks.function(call.function()).name)),
                "processes": it.processes,
                "bytes": it.last_bytes,
                "grown_bytes": it.grown_bytes,
                "bytes_per_second": it.bytes_per_second,
            })
        };
        Some(growth.growers().into_iter().take(top).map(grower).collect())
    }

    fn in_unit(&self, time: &'static str, memory: &'static str) -> &'static str {
        if self.memory_kind().is_some() { memory } else { time }
    }

    fn group_json(&self, group: &Group, top: usize) -> Value {
        if self.memory_kind().is_some() {
            return self.weights_json(&group.cpu, top);
        }
        merge(
            self.weights_json(&group.cpu, top),
            json!({"off_cpu": self.weights_json(&group.off_cpu, top)}),
        )
    }

    fn weights_json(&self, weights: &StackWeights, top: usize) -> Value {
        let functions = weights.functions(&self.stacks).into_iter().take(top).map(|time| {
            let total = json!({"total": time.total.samples, self.in_unit("total_ns", "total_bytes"): time.total.ns});
            merge(self.function_json(time.function, time.own), total)
        });
        json!({
            "samples": weights.total.samples,
            self.in_unit("weight_ns", "bytes"): weights.total.ns,
            "whole": weights.whole,
            "no_user_stack": weights.no_user_stack,
            "whole_share": weights.whole_share(),
            "broken": weights.broken,
            "runtime_gap_share": weights.runtime_gap_share(),
            "runtime_gaps": weights.runtime_gaps,
            "functions": Vec::from_iter(functions),
        })
    }

    fn function_json(&self, function: FunctionId, own: Weight) -> Value {
        let function = self.stacks.function(function);
        let mut json = json!({
            "name": function.name,
            "module": &*function.module,
            "kind": kind_name(function.kind),
            "self": own.samples,
            self.in_unit("self_ns", "self_bytes"): own.ns,
        });
        if !function.file.is_empty() {
            json["file"] = (*function.file).into();
        }
        json
    }

    fn phase_json(&self, row: &PhaseRow, top: usize) -> Value {
        let functions = row.functions(&self.stacks).into_iter().take(top);
        json!({
            "type": row.process_type,
            "phase": row.phase,
            "processes": row.reached_ns.count,
            "samples": row.cpu.samples,
            "weight_ns": row.cpu.ns,
            "reached_ns": distribution_json(&row.reached_ns),
            "cpu_ns": distribution_json(&row.cpu_ns),
            "functions": Vec::from_iter(functions.map(|(id, own)| self.function_json(id, own))),
        })
    }
}

fn merge(mut object: Value, mut more: Value) -> Value {
    if let (Some(object), Some(more)) = (object.as_object_mut(), more.as_object_mut()) {
        object.append(more);
    }
    object
}

fn distribution_json(values: &Distribution) -> Value {
    let [p50, p95, p99] = [50, 95, 99].map(|percent| values.percentile(percent));
    json!({"p50": p50, "p95": p95, "p99": p99, "max": values.max, "sum": values.sum})
}

/// Sampled waits have a weight, and counted ones their exact time.
fn waits_json(waits: &BTreeMap<(String, String), Weight>, ns_key: &str) -> Value {
    let wait = |((waker, class), time): (&(String, String), &Weight)| json!({"waker": waker, "wait_class": class, "count": time.samples, ns_key: time.ns});
    waits.iter().map(wait).collect()
}

/// As in `stats`, what a probe that was off would give is left out.
fn counters_json(groups: &BTreeMap<String, Counters>) -> Value {
    let group = |(name, counters): (&String, &Counters)| {
        let mut group = json!({
            "name": name,
            "ticks": counters.ticks,
            "children": counters_json(&counters.children),
        });
        if let Some((user_ns, system_ns)) = counters.user_ns.zip(counters.system_ns) {
            let durations = &counters.durations;
            let jank = json!({"user_ns": user_ns, "system_ns": system_ns, "durations": durations});
            group = merge(group, jank);
        }
        if let Some(blocked_ns) = counters.blocked_ns {
            let waits = waits_json(&counters.waits, "time_ns");
            group = merge(group, json!({"blocked_ns": blocked_ns, "waits": waits}));
        }
        group
    };
    groups.iter().map(group).collect()
}
