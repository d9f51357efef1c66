//! Why a process has its type, in words.

use std::fmt;
use std::sync::Arc;

use super::{Claims, Facts, Selector, Source, Typed, cgroup};
use crate::model::Placement;

/// Prints as the decision, the facts, and a verdict on each claim and rule, strongest first.
#[derive(Clone, Debug)]
pub struct Explanation {
    pub typed: Option<Typed>,
    facts: Facts,
    placement: Option<Placement>,
    is_opted_out: bool,
    verdicts: Vec<String>,
}

impl Selector {
    pub fn explain(&mut self, claims: &Claims, facts: &Facts) -> Explanation {
        let typed = self.decide(claims, facts);
        let winner = typed.as_ref().map(|typed| typed.source);
        let claim = |what: &str, name: &Option<Arc<str>>, source| match name {
            None => format!("{what}: none"),
            Some(name) if winner == Some(source) => format!("{what}: {name:?} wins"),
            Some(name) if self.policy_of(name).is_none() => {
                format!("{what}: {name:?} is ignored, since no [[type]] has that name")
            }
            Some(name) => format!("{what}: {name:?} loses to a line above"),
        };
        let mut verdicts = vec![
            claim("tag", &claims.tag, Source::Tag),
            claim("declaration", &claims.declared, Source::Declaration),
        ];
        let is_opted_out = claims.pod().is_some_and(|pod| pod.is_opted_out);
        if let Some(pod) = claims.pod() {
            verdicts.splice(1..1, is_opted_out.then(|| "pod's annotation: opts out".to_owned()));
            verdicts.push(claim("pod's annotation", &pod.process_type, Source::Annotation));
        }
        let weaker = [
            claim("PHASEPROF_TYPE", &claims.environment, Source::Environment),
            claim("parent's type", &claims.inherited, Source::Parent),
        ];
        let mut a_rule_wins = winner == Some(Source::Rule);
        for rule in &self.rules {
            let verdict = match rule.mismatch(claims, facts, &mut self.users) {
                Some(unmet) => format!("{} does not match '{}'", unmet.key, unmet.pattern),
                None if std::mem::take(&mut a_rule_wins) => "matches, and wins".to_owned(),
                None => "matches, but loses to a line above".to_owned(),
            };
            verdicts.push(format!("rule {:?} ({}): {verdict}", rule.template, rule.place));
        }
        verdicts.extend(weaker);
        if winner == Some(Source::Service)
            && let Some((way, Typed { name, .. })) = self.service(claims, facts)
        {
            let why = way.map_or("since there are too many names".into(), |it| {
                format!("by {}", it.describe())
            });
            verdicts.push(format!("services: {name:?} wins, {why}"));
        } else if self.services.is_some() {
            verdicts.push("services: loses to a line above".into());
        }
        let (facts, placement) = (facts.clone(), claims.placement.clone());
        Explanation { typed, facts, placement, is_opted_out, verdicts }
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.typed {
            None if self.is_opted_out => writeln!(out, "Its pod opts out, so it is not profiled.")?,
            None => writeln!(out, "No type, so it is not profiled. Add a [[type]] that matches.")?,
            Some(Typed { name, policy, .. }) if policy.enabled => {
                writeln!(out, "Type {name:?}, sampled at {} Hz.", policy.frequency)?;
                policy.limits().iter().try_for_each(|limit| writeln!(out, "  Only {limit}."))?;
            }
            Some(Typed { name, .. }) => {
                writeln!(out, "Type {name:?}, which is off. Set `enabled = true` to profile it.")?;
            }
        }
        // The quoted forms keep a process's own bytes from driving the terminal.
        let Facts { exe, cmdline, comm, cgroup, uid, .. } = &self.facts;
        writeln!(out, "\nWhat rules see:\n  exe      {exe:?}\n  cmdline  {cmdline:?}")?;
        writeln!(out, "  comm     {comm:?}\n  cgroup   {cgroup:?}\n  user     {uid}")?;
        cgroup::unit(cgroup).iter().try_for_each(|unit| writeln!(out, "  unit     {unit:?}"))?;
        if let Some(Placement { pod, container_name }) = &self.placement {
            writeln!(out, "  namespace       {:?}", pod.namespace)?;
            container_name.iter().try_for_each(|it| writeln!(out, "  container_name  {it:?}"))?;
            let labels = pod.details.as_ref().map(|details| &details.labels);
            labels.iter().try_for_each(|labels| writeln!(out, "  pod_label       {labels:?}"))?;
        }
        writeln!(out, "\nStrongest first:")?;
        self.verdicts.iter().try_for_each(|verdict| writeln!(out, "  {verdict}"))
    }
}
