//! Puts both sides on one scale, and ranks their functions by how much they changed.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::blame::{Blame, Suspects};
use super::noise::{self, Change, Evidence, Yardstick};
use super::sides::{Function, Side, Sides};
use crate::frames::Level;

/// What is taken to be equal on both sides.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case", tag = "scale", content = "marker")]
pub enum Scale {
    /// The work done. Values are nanoseconds.
    Time,
    /// Nothing: values are fractions of their own side.
    Share,
    /// The load. Values are nanoseconds for each second that a host recorded.
    Rate,
    /// The work behind one marker of this name. Values are nanoseconds for each.
    #[serde(rename = "per_marker")]
    Marker(String),
}

#[derive(Debug, thiserror::Error)]
pub enum Unscalable {
    #[error("{0} has no samples to compare")]
    NoSamples(Side),
    #[error("the batches of {0} cover no time, so they have no rate: use --scale time")]
    NoTime(Side),
    #[error("{side} has no marker `{name}` to count; its markers are {known:?}")]
    NoMarker { side: Side, name: String, known: Vec<String> },
}

#[derive(Clone, Debug, Serialize)]
pub struct SideSummary {
    pub samples: u64,
    pub weight_ns: u64,
    /// What the side's nanoseconds were divided by.
    pub divisor: f64,
    /// Samples, markers and batches, by reason, in the batches that the side was selected from.
    pub lost: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct FunctionChange {
    #[serde(flatten)]
    pub function: Function,
    /// In the function itself.
    #[serde(rename = "self")]
    pub own: Change,
    /// In it and in all that it calls.
    pub total: Change,
    /// Where it grew beyond noise: the user's function and line that most of the growth is under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mine: Option<Blame>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Diff {
    /// It is of memory, and not of time.
    #[serde(skip)]
    pub in_bytes: bool,
    #[serde(flatten)]
    pub scale: Scale,
    pub a: SideSummary,
    pub b: SideSummary,
    pub overall: Change,
    /// Those whose own time changed significantly come first, and within that the largest changes.
    pub functions: Vec<FunctionChange>,
}

impl Diff {
    pub fn of(sides: &Sides, scale: Scale, level: Level) -> Result<Self, Unscalable> {
        let Tallies { wholes, own, total } = Tallies::of(sides, level);
        let divisor = |side: Side| divisor(sides, side, wholes[side as usize], &scale);
        let divisors = [divisor(Side::A)?, divisor(Side::B)?];
        // A function that calls nothing has one count, not two.
        let samples = |pair: &[Evidence; 2]| pair.map(|evidence| evidence.samples);
        let callers = total.iter().zip(&own).filter(|(total, own)| samples(total) != samples(own));
        let tested = own.iter().chain(callers.map(|(total, _)| total)).chain([&wholes]);
        let threshold = noise::threshold(tested.filter(|pair| noise::is_tested(pair)).count());
        let yardstick = Yardstick { wholes, divisors, is_share: scale == Scale::Share, threshold };

        let mut functions: Vec<_> = (sides.functions().iter().zip(own).zip(total))
            .map(|((function, own), total)| FunctionChange {
                function: function.clone(),
                own: yardstick.compare(own),
                total: yardstick.compare(total),
                mine: None,
            })
            .collect();
        blame(&mut functions, sides, level, divisors);
        functions.retain(|row| row.total.a_samples > 0 || row.total.b_samples > 0);
        functions.sort_by(|x, y| {
            (y.own.significant.cmp(&x.own.significant))
                .then(y.own.change.abs().total_cmp(&x.own.change.abs()))
                .then(y.total.change.abs().total_cmp(&x.total.change.abs()))
                .then_with(|| x.function.cmp(&y.function))
        });
        let [a, b] = [Side::A, Side::B].map(|side| SideSummary {
            samples: wholes[side as usize].samples,
            weight_ns: wholes[side as usize].weight_ns as u64,
            divisor: divisors[side as usize],
            lost: sides.exposure(side).lost.clone(),
        });
        Ok(Self {
            in_bytes: sides.in_bytes,
            scale,
            a,
            b,
            overall: yardstick.compare(wholes),
            functions,
        })
    }

    /// The functions whose own time grew beyond noise, and for which the user's code is to blame.
    pub fn slower(self) -> Vec<FunctionChange> {
        self.functions.into_iter().filter(|row| row.own.has_grown() && row.mine.is_some()).collect()
    }
}

/// `rows` are still in the order of the sides' functions.
fn blame(rows: &mut [FunctionChange], sides: &Sides, level: Level, divisors: [f64; 2]) {
    let mut suspects = BTreeMap::<usize, Suspects<'_>>::new();
    for (stack, pair) in sides.evidence() {
        let Some((owner, line)) = sides.owner_of(stack) else { continue };
        let counts = |&(depth, function): &(usize, usize)| match rows[function].own.has_grown() {
            true => depth == 0,
            false => rows[function].total.has_grown(),
        };
        let grown =
            BTreeSet::from_iter(stack.functions(level).enumerate().filter(counts).map(|it| it.1));
        for function in grown {
            let times = [0, 1].map(|side| pair[side].weight_ns / divisors[side]);
            suspects.entry(function).or_default().add(owner, line, times);
        }
    }
    for (function, suspects) in suspects {
        let row = &mut rows[function];
        let grown = if row.own.has_grown() { row.own } else { row.total };
        row.mine = suspects.likeliest(grown.b - grown.a);
    }
}

fn divisor(sides: &Sides, side: Side, whole: Evidence, scale: &Scale) -> Result<f64, Unscalable> {
    let exposure = sides.exposure(side);
    match scale {
        _ if whole.weight_ns == 0.0 => Err(Unscalable::NoSamples(side)),
        Scale::Time => Ok(1.0),
        Scale::Share => Ok(whole.weight_ns),
        Scale::Rate => {
            Some(exposure.seconds()).filter(|&s| s > 0.0).ok_or(Unscalable::NoTime(side))
        }
        Scale::Marker(name) => match exposure.markers.get(name) {
            Some(&count) => Ok(count as f64),
            None => {
                let known = exposure.markers.keys().take(20).cloned().collect();
                Err(Unscalable::NoMarker { side, name: name.clone(), known })
            }
        },
    }
}

/// The lists are indexed by function.
struct Tallies {
    wholes: [Evidence; 2],
    own: Vec<[Evidence; 2]>,
    total: Vec<[Evidence; 2]>,
}

impl Tallies {
    fn of(sides: &Sides, level: Level) -> Self {
        let add = |sum: &mut [Evidence; 2], pair: &[Evidence; 2]| {
            sum.iter_mut().zip(pair).for_each(|(sum, &evidence)| sum.add(evidence));
        };
        let empty = vec![Default::default(); sides.functions().len()];
        let mut sums = Self { wholes: Default::default(), own: empty.clone(), total: empty };
        let mut last_seen_in = vec![usize::MAX; sums.own.len()];
        for (number, (stack, pair)) in sides.evidence().enumerate() {
            add(&mut sums.wholes, pair);
            for (depth, function) in stack.functions(level).enumerate() {
                if depth == 0 {
                    add(&mut sums.own[function], pair);
                }
                // A recursive function counts once.
                if std::mem::replace(&mut last_seen_in[function], number) != number {
                    add(&mut sums.total[function], pair);
                }
            }
        }
        sums
    }
}
