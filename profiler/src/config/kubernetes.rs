//! `[kubernetes]`, and the rules' condition on a pod's labels.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use toml::{Spanned, Value};

use super::attributes::pairs;
use super::mistake::Mistake;
use super::values::{FilePath, Glob, glob};
use crate::model::text_of;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kubernetes {
    pub node: String,
    /// Without it, the agent is in a pod, and uses that pod's service account.
    pub kubeconfig: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct KubernetesTable {
    node: Option<String>,
    kubeconfig: Option<FilePath>,
}

pub(super) fn check(table: Spanned<KubernetesTable>, folder: &Path) -> Result<Kubernetes, Mistake> {
    let (span, KubernetesTable { node, kubeconfig }) = (table.span(), table.into_inner());
    let host = || text_of(rustix::system::uname().nodename().to_bytes()).to_lowercase();
    let node = node.or_else(|| std::env::var("NODE_NAME").ok()).unwrap_or_else(host);
    // It becomes part of a field selector.
    let is_allowed = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || ".-".contains(it);
    if node.is_empty() || !node.chars().all(is_allowed) {
        let help = "set `node` to this node's name in `kubectl get nodes`";
        return Err(Mistake::new(span, format!("{node:?} cannot be a node's name"), help));
    }
    Ok(Kubernetes { node, kubeconfig: kubeconfig.map(|path| folder.join(path.0)) })
}

/// `{ app = "web-*" }`, or `"app=web-*"` as `kubectl` has it.
#[derive(Clone, Debug)]
pub struct PodLabels {
    wanted: Vec<(String, Glob)>,
    text: String,
}

impl PodLabels {
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.wanted.iter().all(|(key, glob)| labels.get(key).is_some_and(|it| glob.matches(it)))
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    fn of(written: Value) -> Result<Self, String> {
        const EXAMPLE: &str = r#"pod_label = { app = "web" }"#;
        let pair = |text: &str| {
            let (key, value) = text.split_once('=').filter(|(_, value)| !value.contains('='))?;
            Some((key.trim().to_owned(), value.trim().to_owned()))
        };
        let pairs = match written {
            Value::String(text) => Vec::from_iter(pair(&text)),
            table => pairs(table, EXAMPLE)?,
        };
        let is_allowed = |it: char| it.is_ascii_alphanumeric() || "-_./".contains(it);
        let is_key = |key: &str| !key.is_empty() && key.chars().all(is_allowed);
        if pairs.is_empty() || !pairs.iter().all(|(key, _)| is_key(key)) {
            return Err(format!("this is not a label and its value; write it as in `{EXAMPLE}`"));
        }
        let text = Vec::from_iter(pairs.iter().map(|(key, it)| format!("{key}={it}"))).join(",");
        let wanted = pairs.into_iter().map(|(key, value)| Ok((key, Glob(glob(&value)?))));
        Ok(Self { wanted: wanted.collect::<Result<_, String>>()?, text })
    }
}

impl<'de> Deserialize<'de> for PodLabels {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::of(Value::deserialize(from)?).map_err(D::Error::custom)
    }
}
