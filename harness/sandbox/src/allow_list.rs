//! The entries of a network allow-list.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::Serialize;
use testbay_base::text::printable;

/// `example.com` on ports 80 and 443, `example.com:8443` on one port, or `*.example.com`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(into = "String")]
pub struct HostPattern {
    /// In lower case, with no brackets and no final dot.
    host: String,
    port: Option<u16>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "`{}` is not a host; write a name such as `api.example.com`, `*.example.com` or `localhost:8080`, with no scheme or path",
    printable(.0)
)]
pub struct HostPatternError(String);

fn normalise(host: &str) -> String {
    host.trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase()
}

pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

/// The host as a URL writes it: an IPv6 address goes in brackets.
pub(super) fn bracketed(host: &str) -> String {
    if host.contains(':') { format!("[{host}]") } else { host.to_owned() }
}

impl HostPattern {
    /// The host and port of an `http` or `https` URL.
    pub fn of_url(url: &str) -> Option<Self> {
        let (scheme, rest) = url.trim().split_once("://")?;
        let authority = rest.split(['/', '?', '#']).next()?.rsplit('@').next()?;
        let Self { host, port } = authority.parse().ok()?;
        let default = if scheme.eq_ignore_ascii_case("http") { 80 } else { 443 };
        Some(Self { host, port: Some(port.unwrap_or(default)) })
    }

    pub fn allows(&self, host: &str, port: u16) -> bool {
        let host = normalise(host);
        let is_named = match self.host.strip_prefix('*') {
            Some(suffix) => host.len() > suffix.len() && host.ends_with(suffix),
            None => host == self.host,
        };
        is_named && self.port.map_or(matches!(port, 80 | 443), |allowed| allowed == port)
    }

    pub fn port(&self) -> Option<u16> {
        self.port
    }

    pub fn example_host(&self) -> String {
        bracketed(&self.host.replace('*', "www"))
    }

    /// The address of a server on the caller's own loopback, if that is what this names.
    pub fn local_server(&self) -> Option<(&str, u16)> {
        self.port.filter(|_| is_loopback(&self.host)).map(|port| (self.host.as_str(), port))
    }
}

impl FromStr for HostPattern {
    type Err = HostPatternError;

    fn from_str(text: &str) -> Result<Self, HostPatternError> {
        let invalid = || HostPatternError(text.to_owned());
        let (host, port) = match text.trim().rsplit_once(':') {
            Some((host, port)) if !port.ends_with(']') => {
                (host, Some(port.parse().ok().filter(|port| *port != 0).ok_or_else(invalid)?))
            }
            _ => (text.trim(), None),
        };
        let (is_bracketed, host) = (host.starts_with('['), normalise(host));
        let is_label = |label: &str| {
            !label.is_empty()
                && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
        };
        let is_valid = if is_bracketed {
            host.parse::<IpAddr>().is_ok()
        } else {
            host.strip_prefix("*.").unwrap_or(&host).split('.').all(is_label)
        };
        if is_valid { Ok(Self { host, port }) } else { Err(invalid()) }
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&bracketed(&self.host))?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl From<HostPattern> for String {
    fn from(pattern: HostPattern) -> Self {
        pattern.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_allows_its_host_and_no_look_alike() {
        for (pattern, host, port, allowed) in [
            ("api.example.com", "API.example.com.", 443, true),
            ("api.example.com", "api.example.com", 22, false),
            ("api.example.com", "api.example.com.other.test", 443, false),
            ("*.example.com", "a.b.example.com", 80, true),
            ("*.example.com", "example.com", 443, false),
            ("*.example.com", "badexample.com", 443, false),
            ("[::1]:8080", "[::1]", 8080, true),
            ("localhost:8080", "localhost", 443, false),
        ] {
            let parsed: HostPattern = pattern.parse().unwrap();
            assert_eq!(parsed.allows(host, port), allowed, "{pattern} {host}:{port}");
        }
        for text in ["", "*", "https://example.com", "example.com/v1", "a:0", "a b", "a.*.b"] {
            assert!(text.parse::<HostPattern>().is_err(), "{text}");
        }
        let of_url = |url| HostPattern::of_url(url).unwrap().to_string();
        assert_eq!(of_url("https://user:secret@Example.com/v1"), "example.com:443");
        assert_eq!(of_url("http://127.0.0.1:9/"), "127.0.0.1:9");
    }
}
