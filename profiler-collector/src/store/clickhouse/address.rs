//! `clickhouse://[USER@]HOST:PORT[,HOST:PORT…][/DATABASE][?cluster=NAME][&secure=true]`

use std::str::FromStr;

use reqwest::Url;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub user: Option<String>,
    /// The HTTP interface of every server.
    pub servers: Vec<Url>,
    pub database: String,
    pub cluster: Option<String>,
}

impl FromStr for Address {
    type Err = String;

    /// Takes what follows `clickhouse://`.
    fn from_str(text: &str) -> Result<Self, String> {
        let (text, options) = text.split_once('?').unwrap_or((text, ""));
        let (text, database) = text.split_once('/').unwrap_or((text, ""));
        let (user, servers) = text.rsplit_once('@').map_or((None, text), |it| (Some(it.0), it.1));
        if user.is_some_and(|user| user.contains(':')) {
            return Err(format!(
                "every user can see a command line: put the password in {}",
                super::client::PASSWORD_VARIABLE
            ));
        }
        let (mut cluster, mut scheme) = (None, "http");
        for option in options.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=') {
                Some(("cluster", name)) => cluster = Some(identifier(name)?),
                Some(("secure", "true")) => scheme = "https",
                Some(("secure", "false")) => scheme = "http",
                _ => return Err(format!("`{option}` is not cluster=NAME or secure=true")),
            }
        }
        let servers = servers.split(',').map(|server| url(scheme, server));
        let servers: Vec<Url> = servers.collect::<Result<_, _>>()?;
        if servers.len() > 1 && cluster.is_none() {
            return Err("several servers need ?cluster=NAME, as in their remote_servers".into());
        }
        let database = identifier(if database.is_empty() { "phaseprof" } else { database })?;
        Ok(Self { user: user.map(Into::into), servers, database, cluster })
    }
}

fn url(scheme: &str, server: &str) -> Result<Url, String> {
    let has_port = server.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
    let default_port = if scheme == "https" { ":8443" } else { ":8123" };
    let port = if has_port { "" } else { default_port };
    Url::parse(&format!("{scheme}://{server}{port}/"))
        .map_err(|error| format!("`{server}` is not HOST:PORT: {error}"))
}

/// These are the only words from outside that become part of a statement.
fn identifier(name: &str) -> Result<String, String> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-".contains(letter);
    if name.is_empty() || !name.chars().all(is_plain) {
        return Err(format!("`{name}` must be made of letters, digits, `_` and `-`"));
    }
    Ok(name.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_part() {
        let address: Address = "me@a,[::1],b:9/db?cluster=c&secure=true".parse().unwrap();
        let servers: Vec<_> = address.servers.iter().map(Url::as_str).collect();
        assert_eq!(servers, ["https://a:8443/", "https://[::1]:8443/", "https://b:9/"]);
        assert_eq!((address.user, address.cluster), (Some("me".into()), Some("c".into())));
        assert_eq!(address.database, "db");
    }

    #[test]
    fn refuses_what_is_unsafe_or_unclear() {
        for text in ["", "a,b", "me:secret@a", "a/d`b", "a?cluster=x'y", "a?clutser=x", "a:port"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }
}
