//! Decides whether B is too much worse than A.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::comparison::{Diff, FunctionChange};
use super::noise::Change;

/// A fraction of all of A.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Limit(pub f64);

impl Limit {
    pub fn is_exceeded_by(self, change: &Change) -> bool {
        change.significant && change.change > self.0
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        // The narrower type hides what dividing by 100 did to the last digit.
        write!(formatter, "{}%", (self.0 * 100.0) as f32)
    }
}

impl FromStr for Limit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // A bare 0.05 could be meant either way.
        let percent = text.strip_suffix('%').and_then(|number| number.parse::<f64>().ok());
        let percent = percent.filter(|percent| percent.is_finite() && *percent >= 0.0);
        percent.map(|percent| Self(percent / 100.0)).ok_or("write a percentage, such as 5%")
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Gate {
    pub limit: Limit,
    pub passed: bool,
    /// The functions to blame, likeliest first. It is empty where the growth is spread thin.
    pub regressions: Vec<FunctionChange>,
    /// The largest noise of anything compared. A regression below it can pass, whatever the limit.
    pub resolution: f64,
}

impl Gate {
    pub fn of(diff: &Diff, limit: Limit) -> Self {
        let fails = |change: &Change| limit.is_exceeded_by(change);
        let failing = |wanted: &dyn Fn(&FunctionChange) -> bool| -> Vec<FunctionChange> {
            diff.functions.iter().filter(|function| wanted(function)).cloned().collect()
        };
        let mut regressions = failing(&|function| fails(&function.own));
        // Every caller of a culprit grows with it, so callers are named only for want of one.
        if regressions.is_empty() {
            regressions = failing(&|function| fails(&function.total));
            regressions.sort_by(|x, y| x.total.b.total_cmp(&y.total.b));
        }
        let passed = regressions.is_empty() && !fails(&diff.overall);
        let noises = diff.functions.iter().map(|function| function.total.noise);
        Self { limit, passed, regressions, resolution: noises.fold(diff.overall.noise, f64::max) }
    }
}
