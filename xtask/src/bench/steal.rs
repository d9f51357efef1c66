//! Leaves out the measurements during which a hypervisor gave this machine's CPUs to others.
//!
//! That can take a third of the time for minutes on end, and hides a change of 1%.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail};

const PATIENCE: Duration = Duration::from_secs(300);

/// Of all CPUs since boot: all ticks, and the stolen ones.
fn ticks() -> Result<(u64, u64)> {
    let stat = fs::read_to_string("/proc/stat")?;
    let kinds = stat.split_whitespace().skip(1).take(8).map(str::parse);
    let kinds = kinds.collect::<Result<Vec<u64>, _>>()?;
    Ok((kinds.iter().sum(), *kinds.get(7).context("no steal time in /proc/stat")?))
}

/// `None` if more than a hundredth of the time was stolen, and a tick for rounding.
pub fn unless_stolen<T>(measure: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    let (before, figure, after) = (ticks()?, measure()?, ticks()?);
    Ok((after.1 - before.1 <= after.0.saturating_sub(before.0) / 100 + 1).then_some(figure))
}

pub fn until_calm<T>(mut measure: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        if let Some(figure) = unless_stolen(&mut measure)? {
            return Ok(figure);
        }
    }
    bail!("the hypervisor keeps taking this machine's CPUs: run the benchmark later, or elsewhere")
}
