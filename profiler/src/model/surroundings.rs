//! What a process's environment and its cluster say of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::text_of;

/// Of each source: a configuration's table, the command line, or a process's environment.
pub const MAX_ATTRIBUTES: usize = 32;
pub const MAX_KEY_BYTES: usize = 64;
pub const MAX_VALUE_BYTES: usize = 256;

/// Keys and values. Where a key stands twice, the first counts.
pub type Attributes = Arc<[(String, String)]>;

/// The error is the fault, a semicolon, and the advice.
pub fn check_attribute(key: &str, value: &str) -> Result<(), String> {
    let is_printable = |text: &str| !text.is_empty() && !text.contains(char::is_control);
    if !is_printable(key) || key.len() > MAX_KEY_BYTES || key.contains('=') || key.trim() != key {
        let advice = format!("use 1 to {MAX_KEY_BYTES} printable bytes, with no = or outer space");
        return Err(format!("{key:?} cannot be an attribute's key; {advice}"));
    }
    if !is_printable(value) || value.len() > MAX_VALUE_BYTES {
        return Err(format!("{key:?} has a bad value; use 1 to {MAX_VALUE_BYTES} printable bytes"));
    }
    Ok(())
}

/// OpenTelemetry's variables.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Variables {
    /// `OTEL_SERVICE_NAME`.
    pub service_name: Option<String>,
    /// `OTEL_RESOURCE_ATTRIBUTES`.
    pub attributes: Attributes,
    /// How many of those were malformed, or past a limit.
    pub left_out: u64,
}

impl Variables {
    /// Takes the content of `/proc/PID/environ`.
    pub fn of(environment: &[u8]) -> Self {
        let value = |prefix: &[u8]| {
            let mut values = environment.split(|byte| *byte == 0);
            values.find_map(|it| it.strip_prefix(prefix)).unwrap_or_default().trim_ascii()
        };
        let decode = |text: &[u8]| {
            text_of(&percent_encoding::percent_decode(text.trim_ascii()).collect::<Vec<u8>>())
        };
        let (mut attributes, mut left_out) = (Vec::<(String, String)>::new(), 0);
        let pairs = value(b"OTEL_RESOURCE_ATTRIBUTES=").split(|byte| *byte == b',');
        // From the end, since a key's last value counts.
        for pair in pairs.rev().filter(|pair| !pair.trim_ascii().is_empty()) {
            let mut halves = pair.splitn(2, |byte| *byte == b'=').map(decode);
            let (key, value) = (halves.next(), halves.next());
            match key.zip(value).filter(|(key, value)| check_attribute(key, value).is_ok()) {
                Some((key, _)) if attributes.iter().any(|(known, _)| *known == key) => {}
                Some(pair) if attributes.len() < MAX_ATTRIBUTES => attributes.push(pair),
                _ => left_out += 1,
            }
        }
        attributes.reverse();
        let name = value(b"OTEL_SERVICE_NAME=");
        let name = text_of(&name[..name.len().min(MAX_VALUE_BYTES)]);
        let service_name = Some(name).filter(|name| !name.is_empty());
        Self { service_name, attributes: attributes.into(), left_out }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pod {
    /// As its cgroup has it.
    pub uid: String,
    pub name: String,
    pub namespace: String,
    /// `None` while only the kubelet's files have told of the pod.
    pub details: Option<PodDetails>,
}

/// What only the API server knows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodDetails {
    pub workload: String,
    pub labels: BTreeMap<String, String>,
    /// From its annotations.
    pub process_type: Option<Arc<str>>,
    pub is_opted_out: bool,
}

/// Where in Kubernetes a process runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    pub pod: Arc<Pod>,
    pub container_name: Option<String>,
}

impl Placement {
    pub fn attributes(&self) -> impl Iterator<Item = (&'static str, String)> {
        let attributes = [
            ("pod", Some(&self.pod.name)),
            ("namespace", Some(&self.pod.namespace)),
            ("container_name", self.container_name.as_ref()),
            ("workload", self.pod.details.as_ref().map(|details| &details.workload)),
        ];
        attributes.into_iter().filter_map(|(key, value)| Some((key, value?.clone())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn attributes(value: &str) -> (Vec<String>, u64) {
        let found = Variables::of(format!("A=1\0OTEL_RESOURCE_ATTRIBUTES={value}\0").as_bytes());
        (found.attributes.iter().map(|(key, it)| format!("{key}:{it}")).collect(), found.left_out)
    }

    #[test]
    fn resource_attributes_are_decoded_and_the_bad_ones_counted() {
        let (found, left_out) = attributes("a=1, team = a%2Cb%20%C3%A9 ,q=x=y+z,a=2,");
        assert_eq!((found.join("|").as_str(), left_out), ("team:a,b é|q:x=y+z|a:2", 0));
        let (found, left_out) = attributes(&format!("bare,=v,k=,c=%1B[2J,ok=1,long={:0257}", 0));
        assert_eq!((found.join("|").as_str(), left_out), ("ok:1", 5));
        let (found, left_out) =
            attributes(&(0..40).map(|n| format!("k{n}=v,")).collect::<String>());
        assert_eq!((found.len(), left_out), (MAX_ATTRIBUTES, 8));
    }

    #[test]
    fn an_empty_service_name_is_none() {
        let name = |environment: &[u8]| Variables::of(environment).service_name;
        assert_eq!(name(b"X_OTEL_SERVICE_NAME=a\0OTEL_SERVICE_NAME= b \0").as_deref(), Some("b"));
        assert_eq!(name(b"OTEL_SERVICE_NAME=\0"), None);
    }
}
