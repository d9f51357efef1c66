//! The rules that ship with the program.

use serde::Deserialize;
use toml::Spanned;

use super::types::{self, Settings, TypeEntry, TypeTable};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum RuleSet {
    Celery,
    Chromium,
    Gunicorn,
    Jvm,
    Nginx,
    PhpFpm,
    Postgresql,
    Puma,
    Services,
    Sidekiq,
    Uwsgi,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleFile {
    r#type: Vec<Spanned<TypeTable>>,
}

impl RuleSet {
    pub fn add_to(self, types: &mut Vec<TypeEntry>, defaults: &mut Settings, names_services: bool) {
        let mut entries = self.entries();
        // A JVM is a means, and runs services of many types.
        if self == Self::Jvm {
            entries
                .iter_mut()
                .for_each(|entry| defaults.threads.append(&mut entry.settings.threads));
            entries.retain(|_| !names_services);
        }
        types.extend(entries);
    }

    fn entries(self) -> Vec<TypeEntry> {
        let (name, text) = match self {
            Self::Chromium => ("chromium.toml", include_str!("../../rules/chromium.toml")),
            Self::Jvm => ("jvm.toml", include_str!("../../rules/jvm.toml")),
            Self::Nginx => ("nginx.toml", include_str!("../../rules/nginx.toml")),
            Self::Postgresql => ("postgresql.toml", include_str!("../../rules/postgresql.toml")),
            Self::Celery => ("celery.toml", include_str!("../../rules/celery.toml")),
            Self::Gunicorn => ("gunicorn.toml", include_str!("../../rules/gunicorn.toml")),
            Self::PhpFpm => ("php-fpm.toml", include_str!("../../rules/php-fpm.toml")),
            Self::Puma => ("puma.toml", include_str!("../../rules/puma.toml")),
            Self::Sidekiq => ("sidekiq.toml", include_str!("../../rules/sidekiq.toml")),
            Self::Uwsgi => ("uwsgi.toml", include_str!("../../rules/uwsgi.toml")),
            // It has no rules, but is a source of types of its own.
            Self::Services => return Vec::new(),
        };
        let file: RuleFile = toml::from_str(text).expect("shipped rules parse");
        types::entries(file.r#type, text, name, false).expect("shipped rules are sound")
    }
}
