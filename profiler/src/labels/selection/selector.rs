//! Ranks a process's claims and the rules.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::rule::Rule;
use super::services::{self, Services, Way};
use super::users::Users;
use super::{Claims, Defaults, Facts, Fallback, Policy, Source, Typed};
use crate::config::{Config, Settings};
use crate::model::Attributes;

const OTHER: &str = "other";

pub struct Selector {
    pub(super) rules: Vec<Rule>,
    pub(super) users: Users,
    /// By name, or by template. Without a configuration, every name is allowed.
    listed: Option<FxHashMap<Arc<str>, Arc<Policy>>>,
    unlisted: Arc<Policy>,
    pub(super) services: Option<Services>,
    fallback: Fallback,
    takes_environment_attributes: bool,
}

impl Selector {
    pub fn new(config: Option<&Config>, fallback: Fallback, defaults: Defaults) -> Self {
        Self::with_attributes(config, fallback, defaults, &[])
    }

    /// Every type gets `attributes`, whatever the configuration says.
    pub fn with_attributes(
        config: Option<&Config>,
        fallback: Fallback,
        defaults: Defaults,
        attributes: &[(String, String)],
    ) -> Self {
        let common = config.map_or(&[][..], |config| &config.attributes);
        let policy = |mut settings: Settings| {
            settings.attributes = [attributes, &settings.attributes, common].concat();
            Arc::new(Policy::new(settings, defaults))
        };
        let with_services = config.filter(|config| config.names_services);
        let listed = config.map(|config| {
            let names = config.types.iter().map(|entry| &entry.name);
            names.map(|name| (name.clone(), policy(config.settings_of(name)))).collect()
        });
        let entries = config.into_iter().flat_map(|config| &config.types);
        Self {
            rules: entries.filter_map(Rule::new).collect(),
            users: Users::default(),
            listed,
            unlisted: policy(Settings::default()),
            services: with_services.map(|config| Services::new(policy(config.defaults.clone()))),
            fallback,
            takes_environment_attributes: config.is_some_and(|it| it.environment_attributes),
        }
    }

    /// The agent's selector: the listed types, each on its own schedule.
    pub fn for_agent(config: &Config) -> Self {
        let defaults = Defaults::new(config.frequency, false);
        Self::new(Some(config), Fallback::None, defaults)
    }

    pub fn decide(&mut self, claims: &Claims, facts: &Facts) -> Option<Typed> {
        let tagged = self.claimed(&claims.tag, Source::Tag);
        if claims.pod().is_some_and(|pod| pod.is_opted_out) {
            return tagged;
        }
        tagged
            .or_else(|| self.claimed(&claims.declared, Source::Declaration))
            .or_else(|| self.annotated(claims))
            .or_else(|| self.matched(claims, facts))
            .or_else(|| self.claimed(&claims.environment, Source::Environment))
            .or_else(|| self.claimed(&claims.inherited, Source::Parent))
            .or_else(|| Some(self.service(claims, facts)?.1))
            .or_else(|| self.fallen_back(facts))
    }

    /// Whether [`Claims::variables`] matter.
    pub fn reads_environments(&self) -> bool {
        self.services.is_some() || self.takes_environment_attributes
    }

    /// With how many were left out.
    pub fn environment_attributes(&self, claims: &Claims) -> (Attributes, u64) {
        let variables = claims.variables.as_ref().filter(|_| self.takes_environment_attributes);
        variables.map(|it| (it.attributes.clone(), it.left_out)).unwrap_or_default()
    }

    /// Of the services that no `[[type]]` lists.
    pub fn service_policy(&self) -> Option<&Arc<Policy>> {
        Some(&self.services.as_ref()?.policy)
    }

    /// Forgets services' names that are long out of use. Says whether others can now have theirs.
    pub fn sweep<'a>(&mut self, in_use: impl Iterator<Item = &'a str>, now_ns: u64) -> bool {
        self.services.as_mut().is_some_and(|it| it.sweep(&FxHashSet::from_iter(in_use), now_ns))
    }

    /// The rate at which the timer has to run.
    pub fn highest_frequency(&self) -> u32 {
        let rates = self.policies().filter(|policy| policy.enabled).map(|policy| policy.frequency);
        rates.max().unwrap_or(self.unlisted.frequency)
    }

    /// Every policy that a process can get.
    pub fn policies(&self) -> impl Iterator<Item = &Arc<Policy>> {
        let takes_unlisted = self.listed.is_none() || self.fallback != Fallback::None;
        let listed = self.listed.iter().flat_map(|listed| listed.values());
        listed.chain(takes_unlisted.then_some(&self.unlisted)).chain(self.service_policy())
    }

    /// The functions of the phases that a process of this executable, or its fork, could come to
    /// need. `is_target` adds those of the types that are tied to no executable.
    pub fn possible_functions(&self, exe: &str, is_target: bool) -> Vec<String> {
        let is_possible = |name: &Arc<str>| {
            let mut rules = self.rules.iter().filter(|rule| rule.template == *name).peekable();
            (is_target && rules.peek().is_none())
                || rules.any(|rule| rule.executable().map_or(is_target, |glob| glob.matches(exe)))
        };
        let types = self.listed.iter().flatten().filter(|(_, policy)| !policy.phases.is_empty());
        let phases = types.filter(|(name, _)| is_possible(name)).flat_map(|(_, it)| &it.phases);
        phases.map(|phase| phase.function.clone()).collect()
    }

    /// The `exe` patterns of the types that have phases.
    pub fn executables_with_phases(&self) -> impl Iterator<Item = &str> {
        let policy = |rule: &Rule| self.listed.as_ref()?.get(&rule.template);
        let rules = self.rules.iter();
        let rules = rules.filter(move |rule| policy(rule).is_some_and(|it| !it.phases.is_empty()));
        rules.filter_map(|rule| Some(rule.executable()?.as_str()))
    }

    /// Whether a decision can depend on [`Facts`] other than `exe`.
    pub fn has_rules(&self) -> bool {
        !self.rules.is_empty() || self.services.is_some()
    }

    /// `None` for a type that the configuration does not list.
    pub fn policy_of(&self, name: &str) -> Option<&Arc<Policy>> {
        let Some(listed) = &self.listed else { return Some(&self.unlisted) };
        listed.get(name).filter(|_| !name.contains('$')).or_else(|| {
            let rule = self.rules.iter().find(|rule| rule.has_given(name))?;
            listed.get(&rule.template)
        })
    }

    fn claimed(&self, name: &Option<Arc<str>>, source: Source) -> Option<Typed> {
        self.typed(name.as_ref().filter(|name| !name.is_empty())?.clone(), source)
    }

    fn annotated(&mut self, claims: &Claims) -> Option<Typed> {
        let name = claims.pod()?.process_type.as_ref()?;
        self.named(Way::Annotation, name, Source::Annotation)
    }

    /// The way is `None` where all of them have given as many names as they may.
    pub(super) fn service(
        &mut self,
        claims: &Claims,
        facts: &Facts,
    ) -> Option<(Option<Way>, Typed)> {
        self.services.as_ref()?;
        let candidates = services::candidates(claims, facts);
        let named =
            |&(way, name): &(Way, &str)| Some((Some(way), self.named(way, name, Source::Service)?));
        candidates.iter().find_map(named).or_else(|| {
            let policy = self.policy_of(OTHER).or(self.service_policy())?.clone();
            let other =
                Typed { name: OTHER.into(), source: Source::Service, inheritable: false, policy };
            candidates.first().map(|_| (None, other))
        })
    }

    /// A listed type, or with `services` any name that there is room for.
    fn named(&mut self, way: Way, name: &str, source: Source) -> Option<Typed> {
        let (name, policy) = match self.policy_of(name) {
            Some(policy) => (name.into(), policy.clone()),
            None => {
                let services = self.services.as_mut()?;
                (services.give(way, name)?, services.policy.clone())
            }
        };
        Some(Typed { name, source, inheritable: false, policy })
    }

    fn matched(&mut self, claims: &Claims, facts: &Facts) -> Option<Typed> {
        let users = &mut self.users;
        let rule =
            self.rules.iter_mut().find(|rule| rule.mismatch(claims, facts, users).is_none())?;
        let name = rule.name(facts);
        self.typed(name, Source::Rule)
    }

    fn typed(&self, name: Arc<str>, source: Source) -> Option<Typed> {
        let policy = self.policy_of(&name)?.clone();
        Some(Typed { name, source, inheritable: policy.inherit, policy })
    }

    fn fallen_back(&self, facts: &Facts) -> Option<Typed> {
        let name = match &self.fallback {
            Fallback::None => return None,
            Fallback::Named(name) => name.clone(),
            Fallback::ExecutableName => {
                let file = facts.program().rsplit('/').next().filter(|file| !file.is_empty());
                file.unwrap_or(&facts.comm).into()
            }
        };
        let policy = self.policy_of(&name).unwrap_or(&self.unlisted).clone();
        Some(Typed { name, source: Source::Fallback, inheritable: false, policy })
    }
}
