//! What to select, from flags or from a query string.

use std::time::SystemTime;

use crate::{Kind, Requests};

/// A flag that is repeated selects any of its values. Different flags, different attributes' keys,
/// and every `--after` and `--before` must all hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Filters")]
pub struct Filter {
    /// Processes of this type. Here and below, `a` also selects `a/b`
    #[arg(long = "type", value_name = "TYPE")]
    pub types: Vec<String>,
    /// Threads of this type, name or id
    #[arg(long = "thread", value_name = "THREAD")]
    pub threads: Vec<String>,
    /// These processes
    #[arg(long = "pid", value_name = "PID", value_delimiter = ',')]
    pub pids: Vec<u32>,
    /// Batches from this host
    #[arg(long = "host", value_name = "HOST")]
    pub hosts: Vec<String>,
    /// Profiles taken for this reason; `hang` and `snapshot` repeat others, and must be asked for
    #[arg(long = "trigger", value_name = "TRIGGER")]
    pub triggers: Vec<String>,
    /// While this is the process's current phase
    #[arg(long = "phase", value_name = "PHASE")]
    pub phases: Vec<String>,
    /// Once the process has reached this phase
    #[arg(long, value_name = "PHASE")]
    pub after: Vec<String>,
    /// Until the process reaches this phase, if it ever does
    #[arg(long, value_name = "PHASE")]
    pub before: Vec<String>,
    /// While this is the parent's current phase
    #[arg(long = "parent-phase", value_name = "PHASE")]
    pub parent_phases: Vec<String>,
    /// Once the parent has reached this phase
    #[arg(long, value_name = "PHASE")]
    pub parent_after: Vec<String>,
    /// Until the parent reaches this phase, if it ever does
    #[arg(long, value_name = "PHASE")]
    pub parent_before: Vec<String>,
    /// During this activity
    #[arg(long = "activity", value_name = "ACTIVITY")]
    pub activities: Vec<String>,
    /// Processes with this attribute
    #[arg(long = "attribute", value_name = "KEY=VALUE", value_parser = parse_attribute)]
    pub attributes: Vec<(String, String)>,
    /// From this time: RFC 3339, or a time ago such as `15m`
    #[arg(long = "since", value_name = "TIME", value_parser = parse_time)]
    pub since_unix_ns: Option<u64>,
    /// Up to this time
    #[arg(long = "until", value_name = "TIME", value_parser = parse_time)]
    pub until_unix_ns: Option<u64>,
    /// Only cpu or off_cpu; or memory instead of time: resident, allocated or live
    #[arg(long, value_name = "KIND", value_parser = parse_kind)]
    pub kind: Option<Kind>,
    #[command(flatten)]
    pub requests: Requests,
}

#[derive(Debug, thiserror::Error)]
pub enum FilterError {
    #[error("there is no filter {0:?}: choose from {names}", names = Filter::NAMES.join(", "))]
    Unknown(String),
    #[error("{0:?} is not a process id")]
    Pid(String),
    #[error("{0:?} is not KEY=VALUE, such as version=1.4")]
    Attribute(String),
    #[error("{0:?} is not a time: write 2026-01-31T14:00:00Z, or a time ago such as 15m")]
    Time(String),
    #[error("`since` is later than `until`, so nothing can match: swap them")]
    Backwards,
    #[error("{0:?} is not a trace id: give its 32 hex digits")]
    Trace(String),
    #[error("{0:?} is not NAME=N with a whole number, such as tenant=7")]
    Value(String),
    #[error("{0:?} is not a length: write a time such as 100ms, or a percentile such as p99")]
    Length(String),
    #[error("`slower-than` and `faster-than` are of intervals: name their marker with `during`")]
    NoMarker,
    #[error("there is no kind {0:?}: choose from {names}", names = Kind::ALL.map(Kind::name).join(", "))]
    Kind(String),
}

impl Filter {
    /// The flags without their dashes, which are also the parameters of a query string. `kind` is the
    /// reader's own to apply.
    #[rustfmt::skip]
    pub const NAMES: [&str; 21] = [
        "type", "thread", "pid", "host", "trigger", "phase", "after", "before", "parent-phase",
        "parent-after", "parent-before", "activity", "attribute", "since", "until",
        "trace", "value", "label", "during", "slower-than", "faster-than",
    ];

    pub fn from_pairs(
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self, FilterError> {
        let mut filter = Self::default();
        for (name, value) in pairs {
            filter.add(name.as_ref(), value.as_ref())?;
        }
        filter.check()?;
        Ok(filter)
    }

    /// With more filters. Where two of a name would select either, the new ones replace the old.
    pub fn refined(&self, more: &[(&str, &str)]) -> Result<Self, FilterError> {
        fn subject<'a>(name: &'a str, value: &'a str) -> Option<(&'a str, Option<&'a str>)> {
            let all_must_hold = name.ends_with("after") || name.ends_with("before");
            let key =
                value.split('=').next().filter(|_| matches!(name, "attribute" | "value" | "label"));
            (!all_must_hold).then_some((name, key))
        }
        let replaced: Vec<_> =
            more.iter().filter_map(|(name, value)| subject(name, value)).collect();
        let old = self.to_pairs();
        let kept = old.iter().map(|(name, value)| (*name, value.as_str()));
        let kept = kept
            .filter(|(name, value)| subject(name, value).is_none_or(|it| !replaced.contains(&it)));
        Ok(Self { kind: self.kind, ..Self::from_pairs(kept.chain(more.iter().copied()))? })
    }

    pub fn memory_kind(&self) -> Option<Kind> {
        self.kind.filter(|kind| kind.is_memory())
    }

    /// Does what `--name value` does.
    fn add(&mut self, name: &str, value: &str) -> Result<(), FilterError> {
        match name {
            "type" => self.types.push(value.into()),
            "thread" => self.threads.push(value.into()),
            "host" => self.hosts.push(value.into()),
            "trigger" => self.triggers.push(value.into()),
            "phase" => self.phases.push(value.into()),
            "after" => self.after.push(value.into()),
            "before" => self.before.push(value.into()),
            "parent-phase" => self.parent_phases.push(value.into()),
            "parent-after" => self.parent_after.push(value.into()),
            "parent-before" => self.parent_before.push(value.into()),
            "activity" => self.activities.push(value.into()),
            "attribute" => self.attributes.push(parse_attribute(value)?),
            "since" => self.since_unix_ns = Some(parse_time(value)?),
            "until" => self.until_unix_ns = Some(parse_time(value)?),
            "pid" => {
                for pid in value.split(',') {
                    self.pids.push(pid.parse().map_err(|_| FilterError::Pid(pid.into()))?);
                }
            }
            _ => self.requests.add(name, value)?,
        }
        Ok(())
    }

    pub fn check(&self) -> Result<(), FilterError> {
        match (self.since_unix_ns, self.until_unix_ns) {
            (Some(since), Some(until)) if since > until => Err(FilterError::Backwards),
            _ => self.requests.check(),
        }
    }

    /// Sums keep no requests apart, so this is what selects from those that were made for the filter.
    pub fn without_requests(&self) -> Self {
        Self { requests: Requests::default(), ..self.clone() }
    }

    /// The inverse of [`Filter::from_pairs`]. Times are absolute.
    pub fn to_pairs(&self) -> Vec<(&'static str, String)> {
        let time = |time: Option<u64>| time.map(|ns| timestamp(ns).to_string()).into_iter();
        let values: [Vec<String>; 15] = [
            self.types.clone(),
            self.threads.clone(),
            self.pids.iter().map(u32::to_string).collect(),
            self.hosts.clone(),
            self.triggers.clone(),
            self.phases.clone(),
            self.after.clone(),
            self.before.clone(),
            self.parent_phases.clone(),
            self.parent_after.clone(),
            self.parent_before.clone(),
            self.activities.clone(),
            self.attributes.iter().map(|(key, value)| format!("{key}={value}")).collect(),
            time(self.since_unix_ns).collect(),
            time(self.until_unix_ns).collect(),
        ];
        let lists = Self::NAMES.into_iter().zip(values.into_iter().chain(self.requests.to_lists()));
        lists.flat_map(|(name, list)| list.into_iter().map(move |value| (name, value))).collect()
    }
}

/// Whether `name` is `wanted`, or lies under it by whole `/` segments.
pub fn lies_under(name: &str, wanted: &str) -> bool {
    let rest = name.strip_prefix(wanted);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || wanted.ends_with('/'))
}

pub(crate) fn timestamp(unix_ns: u64) -> jiff::Timestamp {
    jiff::Timestamp::from_nanosecond(unix_ns.into()).expect("64 bits end in the year 2554")
}

pub(crate) fn parse_attribute(text: &str) -> Result<(String, String), FilterError> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    let (key, value) = pair.ok_or_else(|| FilterError::Attribute(text.into()))?;
    Ok((key.into(), value.into()))
}

pub fn parse_kind(text: &str) -> Result<Kind, FilterError> {
    let kind = Kind::ALL.into_iter().find(|kind| kind.name() == text.replace('-', "_"));
    kind.ok_or_else(|| FilterError::Kind(text.into()))
}

fn parse_time(text: &str) -> Result<u64, FilterError> {
    let unix_ns = match text.parse::<jiff::Timestamp>() {
        Ok(time) => time.as_nanosecond(),
        Err(_) => {
            let ago = humantime::parse_duration(text.trim_end_matches(" ago"));
            let ago = ago.map_err(|_| FilterError::Time(text.into()))?;
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            now.saturating_sub(ago).as_nanos() as i128
        }
    };
    Ok(unix_ns.clamp(0, u64::MAX.into()) as u64)
}

#[cfg(test)]
mod tests {
    use super::Filter;

    #[test]
    fn refining_never_widens() {
        let shared = [("type", "web"), ("after", "a"), ("attribute", "v=1"), ("attribute", "os=x")];
        let own = [("type", "web/api"), ("after", "b"), ("attribute", "v=2")];
        let expected = [&[("after", "a"), ("attribute", "os=x")][..], &own].concat();
        let refined = Filter::from_pairs(shared).unwrap().refined(&own).unwrap();
        assert_eq!(refined, Filter::from_pairs(expected).unwrap());
    }
}
