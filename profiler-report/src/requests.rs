//! The filters that select requests: by their ids, values and labels, and by how long they took.

use std::fmt;
use std::str::FromStr;

use profiler_proto::{Annotations, Batch, rough_ns};

use crate::filter::{FilterError, lies_under, parse_attribute};
use crate::summary::{Distribution, Markers};

#[derive(Clone, Debug, Default, PartialEq, Eq, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Filters")]
pub struct Requests {
    /// Samples of this trace: 32 hex digits, or a whole `traceparent`
    #[arg(long = "trace", value_name = "ID", value_parser = parse_trace)]
    pub traces: Vec<u128>,
    /// Samples that carry this value
    #[arg(long = "value", value_name = "NAME=N", value_parser = parse_value)]
    pub values: Vec<(String, i64)>,
    /// Samples of goroutines that have this pprof label
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = parse_attribute)]
    pub labels: Vec<(String, String)>,
    /// Samples and waits of a thread while it was inside an interval of this name
    #[arg(long, value_name = "MARKER")]
    pub during: Vec<String>,
    /// With --during: only the intervals of this length or more, such as 100ms or p99
    #[arg(long, value_name = "LENGTH")]
    pub slower_than: Option<Length>,
    /// With --during: only the intervals under this length
    #[arg(long, value_name = "LENGTH")]
    pub faster_than: Option<Length>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    Nanoseconds(u64),
    /// In thousandths. It selects nothing until [`Requests::fix_lengths`] has made a time of it.
    Rank(u64),
}

impl Requests {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Does what `--name value` does.
    pub(crate) fn add(&mut self, name: &str, value: &str) -> Result<(), FilterError> {
        match name {
            "trace" => self.traces.push(parse_trace(value)?),
            "value" => self.values.push(parse_value(value)?),
            "label" => self.labels.push(parse_attribute(value)?),
            "during" => self.during.push(value.into()),
            "slower-than" => self.slower_than = Some(value.parse()?),
            "faster-than" => self.faster_than = Some(value.parse()?),
            _ => return Err(FilterError::Unknown(name.into())),
        }
        Ok(())
    }

    pub(crate) fn check(&self) -> Result<(), FilterError> {
        let has_length = self.slower_than.or(self.faster_than).is_some();
        if has_length && self.during.is_empty() { Err(FilterError::NoMarker) } else { Ok(()) }
    }

    /// In the order of the last of [`crate::Filter::NAMES`].
    pub(crate) fn to_lists(&self) -> [Vec<String>; 6] {
        [
            self.traces.iter().map(|id| format!("{id:032x}")).collect(),
            self.values.iter().map(|(name, value)| format!("{name}={value}")).collect(),
            self.labels.iter().map(|(key, value)| format!("{key}={value}")).collect(),
            self.during.clone(),
            self.slower_than.iter().map(Length::to_string).collect(),
            self.faster_than.iter().map(Length::to_string).collect(),
        ]
    }

    /// If a length is a percentile: what selects the intervals that it is one of.
    pub fn population(&self) -> Option<Self> {
        let has_rank = [self.slower_than, self.faster_than]
            .iter()
            .any(|it| matches!(it, Some(Length::Rank(_))));
        has_rank.then(|| Self { during: self.during.clone(), ..Self::default() })
    }

    /// `intervals` are by name, and include those that the [population](Self::population) selects.
    pub fn fix_lengths<'a>(
        &mut self,
        intervals: impl IntoIterator<Item = (&'a String, &'a Markers)>,
    ) {
        let mut lengths = Distribution::default();
        let meant = intervals.into_iter().filter(|(name, _)| self.is_during(name));
        meant.for_each(|(_, markers)| lengths.merge(&markers.durations_ns));
        for length in [&mut self.slower_than, &mut self.faster_than].into_iter().flatten() {
            if let Length::Rank(rank) = *length {
                *length = Length::Nanoseconds(rough_ns(lengths.in_thousand(rank)));
            }
        }
    }

    pub fn selects(
        &self,
        batch: &Batch,
        Annotations { values, request, .. }: &Annotations,
    ) -> bool {
        let has_value = |(name, value): &(String, i64)| {
            values.iter().any(|(&its, number)| number == value && batch.string(its) == name)
        };
        let has_label = |(key, value): &(String, String)| {
            request
                .labels
                .iter()
                .any(|it| batch.string(it.key) == key && lies_under(batch.string(it.value), value))
        };
        let lengths = request
            .within
            .iter()
            .filter(|it| self.is_during(batch.string(it.name)))
            .map(|it| it.rough_ns);
        (self.traces.is_empty() || request.trace_id().is_some_and(|id| self.traces.contains(&id)))
            && has_one_of_each(&self.values, has_value)
            && has_one_of_each(&self.labels, has_label)
            && (self.during.is_empty() || lengths.max().is_some_and(|ns| self.takes_length(ns)))
    }

    /// A marker has no ids, values or labels. `--during` selects the intervals themselves.
    pub(crate) fn selects_marker(&self, name: &str, marker: &profiler_proto::Marker) -> bool {
        let is_interval = marker.duration_ns > 0 && !marker.backward;
        self.traces.len() + self.values.len() + self.labels.len() == 0
            && (self.during.is_empty()
                || (is_interval
                    && self.is_during(name)
                    && self.takes_length(rough_ns(marker.duration_ns))))
    }

    fn is_during(&self, name: &str) -> bool {
        self.during.iter().any(|wanted| lies_under(name, wanted))
    }

    fn takes_length(&self, rough: u64) -> bool {
        let holds = |limit, test: fn(&u64, &u64) -> bool| match limit {
            None => true,
            Some(Length::Nanoseconds(ns)) => test(&rough, &rough_ns(ns)),
            Some(Length::Rank(_)) => false,
        };
        holds(self.slower_than, u64::ge) && holds(self.faster_than, u64::lt)
    }
}

/// Pairs of one name are alternatives, and different names must all hold.
fn has_one_of_each<T>(wanted: &[(String, T)], has: impl Fn(&(String, T)) -> bool) -> bool {
    wanted.iter().all(|(name, _)| wanted.iter().any(|pair| pair.0 == *name && has(pair)))
}

impl FromStr for Length {
    type Err = FilterError;

    fn from_str(text: &str) -> Result<Self, FilterError> {
        let length = match text.strip_prefix(['p', 'P']) {
            Some(percent) => {
                let rank = percent.parse::<f64>().map_or(0.0, |percent| (percent * 10.0).round());
                (1.0..1000.0).contains(&rank).then_some(Self::Rank(rank as u64))
            }
            None => humantime::parse_duration(text)
                .ok()
                .and_then(|it| it.as_nanos().try_into().ok())
                .map(Self::Nanoseconds),
        };
        length.ok_or_else(|| FilterError::Length(text.into()))
    }
}

impl fmt::Display for Length {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Rank(rank) => write!(out, "p{}", rank as f64 / 10.0),
            Self::Nanoseconds(ns) => {
                let units = [(1_000_000_000, "s"), (1_000_000, "ms"), (1000, "us")];
                let (size, unit) =
                    units.into_iter().find(|(size, _)| ns % size == 0).unwrap_or((1, "ns"));
                write!(out, "{}{unit}", ns / size)
            }
        }
    }
}

/// Some tracers leave out an id's leading zeros.
fn parse_trace(text: &str) -> Result<u128, FilterError> {
    let digits = match Vec::from_iter(text.trim().split('-'))[..] {
        [_version, id, _span, _flags] => id.to_owned(),
        ref groups => groups.concat(),
    };
    u128::from_str_radix(digits.trim_start_matches("0x"), 16)
        .ok()
        .filter(|&id| id != 0)
        .ok_or_else(|| FilterError::Trace(text.into()))
}

fn parse_value(text: &str) -> Result<(String, i64), FilterError> {
    let pair = text.rsplit_once('=').filter(|(name, _)| !name.is_empty());
    pair.and_then(|(name, value)| Some((name.into(), value.parse().ok()?)))
        .ok_or_else(|| FilterError::Value(text.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_id_reads_as_tracers_show_it() {
        for text in [
            "0af7651916cd43dd8448eb211c80319c",
            " AF7651916CD43DD8448EB211C80319C\n",
            "0x0af7651916cd43dd8448eb211c80319c",
            "0af76519-16cd-43dd-8448-eb211c80319c",
            "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
        ] {
            assert_eq!(parse_trace(text).unwrap(), 0x0af7_6519_16cd_43dd_8448_eb21_1c80_319c);
        }
        assert!(["", "0", "request-7", &"f".repeat(33)].iter().all(|it| parse_trace(it).is_err()));
    }

    #[test]
    fn a_length_reads_as_it_is_written() {
        for text in ["100ms", "1500ms", "2s", "250us", "p99", "p99.9"] {
            assert_eq!(text.parse::<Length>().unwrap().to_string(), text);
        }
        assert!(
            ["100", "p100", "p0", "pNaN", "slow"].iter().all(|it| it.parse::<Length>().is_err())
        );
    }
}
