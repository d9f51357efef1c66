//! What a report or a diff needs beside sums of stacks. A collector works it out, and sends it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{BatchTotals, Counters, Distribution, Markers};
use crate::diff::Exposure;

#[derive(Default, Serialize, Deserialize)]
pub struct Totals {
    pub books: BatchTotals,
    pub counters: BTreeMap<String, Counters>,
    pub markers: BTreeMap<String, Markers>,
    /// The same, without the backward ones. They are what percentiles are taken of.
    #[serde(default)]
    pub intervals: BTreeMap<String, Markers>,
    pub stays: Vec<Stays>,
    /// Of the samples on the CPU, where it was asked for.
    pub exposure: Option<Exposure>,
}

/// The fields mean what those of [`PhaseRow`](super::PhaseRow) do.
#[derive(Serialize, Deserialize)]
pub struct Stays {
    pub process_type: String,
    pub phase: Option<String>,
    pub reached_ns: Distribution,
    pub cpu_ns: Distribution,
}
