//! A query string's filters and options.

use std::time::Duration;

use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use profiler_report::frames::Mine;
use profiler_report::{Filter, Kind, parse_kind};

use super::refusal::Refusal;
use crate::naming::BuildId;
use crate::parts::MAX_UNIX_NS;
use crate::store::Grouping;

/// Each becomes a test in SQL, and ClickHouse limits how many a statement may have.
const MAX_PARAMETERS: usize = 200;
const BASELINE: &str = "base.";
const DEFAULT_KEEP: &str = "stack,type,phase";

pub struct Parameters(Vec<(String, String)>);

impl<S: Sync> FromRequestParts<S> for Parameters {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let Query(pairs) =
            Query::<Vec<_>>::try_from_uri(&request.uri).map_err(Refusal::bad_request)?;
        if pairs.len() > MAX_PARAMETERS {
            return Err(Refusal::bad_request(format!("give at most {MAX_PARAMETERS} parameters")));
        }
        Ok(Self(pairs))
    }
}

impl Parameters {
    pub fn take(&mut self, name: &str) -> Option<String> {
        let taken: Vec<_> = self.0.extract_if(.., |(key, _)| key == name).map(|it| it.1).collect();
        (!taken.is_empty()).then(|| taken.join(","))
    }

    pub fn take_switch(&mut self, name: &str) -> Result<bool, Refusal> {
        let value = self.take(name).map_or(Ok(false), |text| text.parse());
        value.map_err(|_| Refusal::bad_request(format!("{name} is `true` or `false`")))
    }

    pub fn take_grouping(&mut self) -> Result<Grouping, Refusal> {
        let mut grouping = Grouping { spread: self.take_switch("spread")?, ..Grouping::default() };
        for name in self.take("keep").as_deref().unwrap_or(DEFAULT_KEEP).split(',') {
            match name {
                "" => {}
                "stack" => grouping.stacks = true,
                _ => grouping.dimensions.push(name.parse().map_err(Refusal::bad_request)?),
            }
        }
        let keys = self.0.extract_if(.., |(name, _)| name == "attribute-key").map(|it| it.1);
        grouping.attribute_keys = Some(Vec::from_iter(keys)).filter(|keys| !keys.is_empty());
        if let Some(text) = self.take("step") {
            let step = humantime::parse_duration(&text).ok();
            let step = step.filter(|&step| step >= Duration::from_secs(1)).ok_or_else(|| {
                Refusal::bad_request(format!("`{text}` is not a step of 1s or more, such as 1m"))
            })?;
            grouping.step_ns = Some(step.as_nanos().min(MAX_UNIX_NS.into()) as u64);
        }
        Ok(grouping)
    }

    /// The page makes a baseline from all of a selection's parameters, but one set of globs serves both.
    pub fn take_mine(&mut self) -> Result<Mine, Refusal> {
        self.take(&format!("{BASELINE}mine"));
        let globs = self.0.extract_if(.., |(name, _)| name == "mine").map(|(_, glob)| glob);
        Mine::from_globs(&Vec::from_iter(globs))
            .map_err(|why| Refusal::bad_request(format!("mine: {why}")))
    }

    /// One kind serves both sides too.
    pub fn take_kind(&mut self) -> Result<Option<Kind>, Refusal> {
        self.take(&format!("{BASELINE}kind"));
        self.take("kind").as_deref().map(parse_kind).transpose().map_err(Refusal::bad_request)
    }

    /// The filters whose names start with `base.`, if there are any.
    pub fn take_baseline(&mut self) -> Result<Option<Filter>, Refusal> {
        let pairs = self.0.extract_if(.., |(name, _)| name.starts_with(BASELINE));
        let pairs =
            Vec::from_iter(pairs.map(|(name, value)| (name[BASELINE.len()..].into(), value)));
        (!pairs.is_empty()).then(|| Self(pairs).into_filter()).transpose()
    }

    pub fn take_trial_size(&mut self) -> Result<Option<u64>, Refusal> {
        let size = self.take("trial-size").map(|text| text.parse()).transpose();
        size.map_err(|_| Refusal::bad_request("trial-size is a number of bytes"))
    }

    pub fn into_build_id(self) -> Result<BuildId, Refusal> {
        match &self.0[..] {
            [(name, id)] if name == "build-id" => id.parse().map_err(Refusal::bad_request),
            _ => Err(Refusal::bad_request("give the file's build-id, and no unknown parameter")),
        }
    }

    /// All that was not taken must be a filter.
    pub fn into_filter(self) -> Result<Filter, Refusal> {
        Filter::from_pairs(self.0).map_err(Refusal::bad_request)
    }
}
