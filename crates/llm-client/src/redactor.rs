//! Gathers the credentials of a whole exchange, for a host that keeps its bytes.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Uri, header};

use crate::Provider;
use crate::address::secret_of;
use crate::redact::{MARK, Secrets, names_a_secret};

/// Each secret costs a pass over every body.
const MOST_COOKIES: usize = 16;

/// Takes the credentials that it has been shown out of any text.
#[derive(Default)]
pub struct Redactor {
    seen: Secrets,
    configured: Vec<Secrets>,
}

impl Redactor {
    /// Learns the credentials in the query of `url`.
    pub fn add_query(&mut self, url: &Uri) {
        self.seen = self.seen.and(url.query().unwrap_or_default().split('&').filter_map(secret_of));
    }

    /// Learns the credentials in the config of `provider`.
    pub fn add_provider(&mut self, provider: &Provider) {
        self.configured.push(provider.secrets.clone());
    }

    /// Learns the credentials among `headers`, and lists the headers with a mark in their place.
    /// `credential_headers` hold one whatever their names suggest.
    pub fn add_headers(
        &mut self,
        headers: &HeaderMap,
        credential_headers: &[&str],
    ) -> Vec<(String, String)> {
        let list = |(name, value): (&HeaderName, &HeaderValue)| {
            let mut text = String::from_utf8_lossy(value.as_bytes());
            if value.is_sensitive()
                || names_a_secret(name.as_str())
                || credential_headers.contains(&name.as_str())
            {
                self.seen = self.seen.and(secrets_in(name, &text));
                text = MARK.into();
            }
            (name.to_string(), text.into_owned())
        };
        headers.iter().map(list).collect()
    }

    /// `text` without the credentials that are too long to be in it by chance.
    pub fn redact(&self, text: Bytes) -> Bytes {
        self.all().fold(text, |text, secrets| secrets.redact_answer(text))
    }

    /// As [`redact`](Self::redact), for a text that may have been cut within a credential.
    pub fn redact_start(&self, text: Bytes) -> Bytes {
        self.all().fold(text, |text, secrets| secrets.redact_piece(&mut Bytes::new(), text))
    }

    fn all(&self) -> impl Iterator<Item = &Secrets> {
        self.configured.iter().chain([&self.seen])
    }
}

/// The parts of a credential header's `value` that may turn up elsewhere.
fn secrets_in<'a>(name: &HeaderName, value: &'a str) -> Vec<&'a str> {
    let cookies = value.split(';').filter_map(|cookie| Some(cookie.split_once('=')?.1));
    match *name {
        header::COOKIE => cookies.take(MOST_COOKIES).collect(),
        header::SET_COOKIE => cookies.take(1).collect(),
        _ => vec![value],
    }
}
