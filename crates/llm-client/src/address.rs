//! A provider's base URL, as people paste it.

use std::net::IpAddr;

use http::Uri;
use http::uri::{Authority, PathAndQuery, Scheme};
use switchyard_protocol::{ErrorKind, LlmError};
use switchyard_translation::HttpBinding;

use crate::SettingError;
use crate::redact::names_a_secret;

const VERSION: &str = "/v1";

pub(crate) struct Address {
    pub(crate) scheme: Scheme,
    pub(crate) authority: Authority,
    /// The path as it was given, without a closing slash.
    pub(crate) base_path: String,
    /// What comes before an endpoint's name, without a closing slash.
    prefix: String,
    query: Option<String>,
}

impl Address {
    pub(crate) fn parse(base_url: &str) -> Result<Self, SettingError> {
        let invalid = |problem: &str| SettingError::new("base_url", problem);
        let uri: Uri =
            base_url.trim().parse().map_err(|cause| invalid(&format!("is not a URL: {cause}")))?;
        let (Some(scheme), Some(authority)) = (uri.scheme(), uri.authority()) else {
            return Err(invalid("must start with `https://` or `http://`"));
        };
        if ![Scheme::HTTP, Scheme::HTTPS].contains(scheme) || authority.host().is_empty() {
            return Err(invalid("must start with `https://` or `http://`, and then name a host"));
        }
        if authority.as_str().contains('@') {
            return Err(invalid("must not hold a user or password; use `api_key_env`"));
        }
        if authority.port().is_none() && authority.as_str() != authority.host() {
            return Err(invalid("has a port that is not a number from 0 to 65535"));
        }
        let base_path = uri.path().trim_end_matches('/').to_owned();
        let query = uri.query().filter(|query| !query.is_empty()).map(str::to_owned);
        let (scheme, authority) = (scheme.clone(), authority.clone());
        Ok(Self { scheme, authority, prefix: base_path.clone(), base_path, query })
    }

    /// The address for a format of `binding`. `endpoints` may have been pasted along with the base.
    pub(crate) fn for_format<'a>(
        mut self,
        binding: &HttpBinding,
        mut endpoints: impl Iterator<Item = &'a str>,
    ) -> Self {
        let path = self.base_path.as_str();
        let base = endpoints.find_map(|endpoint| path.strip_suffix(endpoint)?.strip_suffix('/'));
        self.base_path = base.unwrap_or(path).to_owned();
        self.prefix.clone_from(&self.base_path);
        if binding.adds_version && !self.prefix.ends_with(VERSION) {
            self.prefix.push_str(VERSION);
        }
        let is_version = |step: &str| matches!(step.as_bytes(), [b'v', b'0'..=b'9', ..]);
        if let Some(version) = binding.default_version
            && !self.prefix.split('/').any(is_version)
        {
            self.prefix = format!("{}/{version}", self.prefix);
        }
        self
    }

    /// The whole path of the format's endpoint `name`.
    pub(crate) fn path_of(&self, name: &str) -> String {
        format!("{}/{name}", self.prefix)
    }

    /// The URL of `path`, which may have a query, with the base URL's query added.
    pub(crate) fn url(&self, path: &str) -> Result<Uri, http::Error> {
        let (path, query) =
            path.split_once('?').map_or((path, None), |(path, query)| (path, Some(query)));
        let url = Uri::builder().scheme(self.scheme.clone()).authority(self.authority.clone());
        url.path_and_query(self.with_query(path.to_owned(), query)?).build()
    }

    /// The path and query of the endpoint `name`.
    pub(crate) fn endpoint(&self, name: &str) -> Result<PathAndQuery, http::Error> {
        self.with_query(self.path_of(name), None)
    }

    /// Where a request goes that was made to the gateway's own root.
    pub(crate) fn relayed(
        &self,
        path: &str,
        query: Option<&str>,
    ) -> Result<PathAndQuery, http::Error> {
        let root = self.prefix.strip_suffix(VERSION).unwrap_or(&self.prefix);
        self.with_query([root, path].concat(), query)
    }

    fn with_query(
        &self,
        mut path: String,
        more: Option<&str>,
    ) -> Result<PathAndQuery, http::Error> {
        for (separator, query) in
            ['?', '&'].into_iter().zip(self.query.as_deref().into_iter().chain(more))
        {
            path.push(separator);
            path.push_str(query);
        }
        Ok(path.try_into()?)
    }

    /// The URL without any key in its query.
    pub(crate) fn public(&self) -> String {
        let base = format!("{}://{}{}", self.scheme, self.authority, self.prefix);
        let open: Vec<_> =
            self.parameters().filter(|parameter| secret_of(parameter).is_none()).collect();
        if open.is_empty() { base } else { format!("{base}?{}", open.join("&")) }
    }

    pub(crate) fn secrets(&self) -> impl Iterator<Item = &str> {
        self.parameters().filter_map(secret_of)
    }

    fn parameters(&self) -> impl Iterator<Item = &str> {
        self.query.iter().flat_map(|query| query.split('&'))
    }

    /// The host, without the brackets of an IPv6 address.
    pub(crate) fn host(&self) -> &str {
        self.authority.host().trim_matches(['[', ']'])
    }

    pub(crate) fn is_loopback(&self) -> bool {
        let is_local = |ip: IpAddr| ip.to_canonical().is_loopback() || ip.is_unspecified();
        self.host().eq_ignore_ascii_case("localhost") || self.host().parse().is_ok_and(is_local)
    }
}

pub(crate) fn secret_of(parameter: &str) -> Option<&str> {
    parameter.split_once('=').filter(|(name, _)| names_a_secret(name)).map(|(_, value)| value)
}

/// The error for a caller's path that makes no URL.
pub(crate) fn bad_path(cause: http::Error) -> LlmError {
    LlmError::new(ErrorKind::InvalidRequest, format!("the path cannot be sent on: {cause}"))
}
