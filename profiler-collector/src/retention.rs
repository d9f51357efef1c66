//! How long data is kept.
//!
//! Age counts from arrival, so a host with a wrong clock can neither lose its batches at once nor
//! keep them for ever. What arrives in one period expires together.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime};

use crate::parts::Span;

const DAY: u64 = 86_400;

/// A stretch of arrival time, named by the Unix second at which it ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(pub u64);

impl Period {
    /// Where the batches of this span are, unless they were held up or their clocks were wrong.
    pub fn of_prompt_arrival(Span { start_ns, end_ns }: Span) -> RangeInclusive<Self> {
        let [start, end] = [start_ns, end_ns].map(|ns| Duration::from_nanos(ns).as_secs());
        Self(start)..=Self(end + DAY)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Retention(pub Duration);

/// The latest periods that have expired.
#[derive(Clone, Copy, Debug)]
pub struct Expired {
    pub batches: Period,
    /// Symbols outlive their batches, for the sake of queries that are under way.
    pub symbols: Period,
}

impl Retention {
    fn period_seconds(self) -> u64 {
        (self.0.as_secs() / 8).clamp(1, DAY)
    }

    pub fn period_at(self, now: SystemTime) -> Period {
        Period((unix_seconds(now) + 1).next_multiple_of(self.period_seconds()))
    }

    /// An eighth of the retention long, however many days that is.
    pub fn long_period_at(self, now: SystemTime) -> Period {
        Period((unix_seconds(now) + 1).next_multiple_of((self.0.as_secs() / 8).max(1)))
    }

    pub fn expired_at(self, now: SystemTime) -> Expired {
        let batches = unix_seconds(now).saturating_sub(self.0.as_secs());
        let symbols = batches.saturating_sub(self.period_seconds());
        Expired { batches: Period(batches), symbols: Period(symbols) }
    }

    pub fn sweep_interval(self) -> Duration {
        Duration::from_secs(self.period_seconds().min(3600))
    }
}

/// The most bytes that a store should hold.
#[derive(Clone, Copy, Debug)]
pub struct SizeLimit(pub u64);

impl SizeLimit {
    /// The earliest period to write to. One that holds an eighth of the limit ends early, so that
    /// old data can go in small pieces.
    pub fn open_period(self, periods: &BTreeMap<Period, u64>) -> Period {
        let open =
            |(period, &bytes): (&Period, _)| Period(period.0 + u64::from(bytes > self.0 / 8));
        periods.last_key_value().map(open).unwrap_or_default()
    }

    /// The latest period that has to go. The newest never does.
    pub fn excess(self, periods: &BTreeMap<Period, u64>) -> Option<Period> {
        let mut kept = 0;
        let mut newest_first = periods.iter().rev().enumerate();
        let excess = newest_first.find(|&(age, (_, bytes))| {
            kept += bytes;
            kept > self.0 && age > 0
        });
        excess.map(|(_, (&period, _))| period)
    }
}

pub fn unix_seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_secs())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_periods_make_room_and_a_large_one_ends_early() {
        let judge = |sizes: &[u64]| {
            let periods = (1..).map(Period).zip(sizes.iter().copied()).collect();
            (SizeLimit(80).excess(&periods).map(|it| it.0), SizeLimit(80).open_period(&periods).0)
        };
        assert_eq!(judge(&[]), (None, 0));
        assert_eq!(judge(&[40, 30, 10]), (None, 3));
        assert_eq!(judge(&[5, 40, 30, 11]), (Some(2), 5));
        assert_eq!(judge(&[5, 500]), (Some(1), 3));
    }

    #[test]
    fn data_lives_for_the_retention_and_at_most_one_period_more() {
        for seconds in [1, 7, 3600, 30 * DAY] {
            let retention = Retention(Duration::from_secs(seconds));
            for arrival in [20_000 * DAY - 1, 20_000 * DAY, 20_000 * DAY + 12_345] {
                let at = |age| SystemTime::UNIX_EPOCH + Duration::from_secs(arrival + age);
                let period = retention.period_at(at(0));
                assert!(retention.expired_at(at(seconds)).batches < period);
                let latest = seconds + retention.period_seconds();
                assert!(retention.expired_at(at(latest)).batches >= period);
            }
        }
    }
}
