//! A server that answers model calls: its address, credentials and connections.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use http::header::{HeaderMap, HeaderName, HeaderValue};
use switchyard_catalog::Catalog;
use switchyard_libsy::labels::check_labels;
use switchyard_libsy::{MemoryStore, ScopedStore};
use switchyard_protocol::FormatId;
use switchyard_translation::{HttpBinding, Operation, TranslationEngine};
use tokio::time::Instant;

use crate::address::Address;
use crate::breaker::Breaker;
use crate::platform::{Direct, Platform, PlatformCall};
use crate::redact::{Secrets, names_a_secret};
use crate::sync::lock;
use crate::transport::{ConnectOptions, Connector, Pool, Watchdog};
use crate::{ClientConfig, SettingError, TargetConfig, clouds, headers, profile};

const MOST_RETRIES: u32 = 10;

/// A server that answers model calls, with its credentials and its open connections.
pub struct Provider {
    pub(crate) name: String,
    pub(crate) config: ClientConfig,
    pub(crate) binding: &'static HttpBinding,
    pub(crate) address: Address,
    pub(crate) engine: TranslationEngine,
    pub(crate) platform: Arc<dyn Platform>,
    is_direct: bool,
    pub(crate) key: Option<String>,
    pub(crate) extra_headers: HeaderMap,
    pub(crate) secrets: Secrets,
    pub(crate) pool: Arc<Pool>,
    /// By target, model and operation. They live here to outlast a reload that leaves the provider as it is.
    breakers: Mutex<HashMap<(String, String, Operation), Weak<Breaker>>>,
    /// What this process has sent to the deployments here, unless a shared store counts that.
    counters: OnceLock<ScopedStore>,
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Provider")
            .field("name", &self.name)
            .field("format", self.format())
            .field("base_url", &self.base_url())
            .finish_non_exhaustive()
    }
}

impl Provider {
    /// The platforms that [`new`](Self::new) knows.
    #[doc(hidden)]
    pub const CLOUDS: [&str; 3] = ["azure", "bedrock", "vertex"];

    /// Checks `config`. `key` is what its `api_key_env` holds. Nothing is contacted yet.
    pub fn new(
        name: &str,
        mut config: ClientConfig,
        key: Option<&str>,
        engine: &TranslationEngine,
    ) -> Result<Self, SettingError> {
        if let Some(cloud) = clouds::resolve(&mut config, key.is_some())? {
            return Self::with_platform(name, config, key, engine, cloud);
        }
        let provider = Self::with_platform(name, config, key, engine, Arc::new(Direct))?;
        Ok(Self { is_direct: true, ..provider })
    }

    /// As [`new`](Self::new), for models that are hosted on a `platform` of the host's own.
    pub fn with_platform(
        name: &str,
        config: ClientConfig,
        key: Option<&str>,
        engine: &TranslationEngine,
        platform: Arc<dyn Platform>,
    ) -> Result<Self, SettingError> {
        let binding = engine
            .http(&config.format)
            .map_err(|cause| SettingError::new("format", format!("cannot be used: {cause}")))?;
        if config.max_retries > MOST_RETRIES {
            return Err(SettingError::new(
                "max_retries",
                format!("must be from 0 to {MOST_RETRIES}"),
            ));
        }
        if config.forward_auth && config.api_key_env.is_some() {
            return Err(SettingError::new(
                "forward_auth",
                "sends the caller's key, so remove it or `api_key_env`",
            ));
        }
        if config.subscription && !config.forward_auth {
            return Err(SettingError::new(
                "subscription",
                "needs the caller's own login, so add `forward_auth = true`",
            ));
        }
        if config.base_url.trim().is_empty() {
            let problem =
                "is missing; give the server's address, such as `https://api.openai.com/v1`";
            return Err(SettingError::new("base_url", problem));
        }
        config.check_combinations()?;
        check_labels(&config.labels).map_err(|problem| SettingError::new("labels", problem))?;
        let key = key.map(clean_key).transpose()?;
        let others = engine.formats().filter_map(|format| engine.http(format).ok());
        let endpoints = [binding].into_iter().chain(others).map(|binding| binding.path);
        let address = Address::parse(&config.base_url)?.for_format(binding, endpoints);
        let secret_headers = config.extra_headers.iter().filter(|(name, _)| names_a_secret(name));
        let secrets =
            secret_headers.map(|(_, value)| value.as_str()).chain(address.secrets()).chain(key);
        profile::resolve(&config, None, "", &Catalog::built_in())?;
        Ok(Self {
            name: name.to_owned(),
            binding,
            engine: engine.clone(),
            platform,
            is_direct: false,
            key: key.map(str::to_owned),
            extra_headers: extra_headers(&config, binding)?,
            secrets: Secrets::default().and(secrets),
            pool: Pool::of_provider(name, Connector::new(&address, connect_options(&config))?),
            breakers: Mutex::default(),
            counters: OnceLock::new(),
            address,
            config,
        })
    }

    /// Its name in the config.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The format that it speaks.
    pub fn format(&self) -> &FormatId {
        &self.config.format
    }

    /// Its base URL, without any key.
    pub fn base_url(&self) -> String {
        self.address.public()
    }

    /// The [family](HttpBinding::family) of credentials that callers must bring, if it forwards theirs.
    #[doc(hidden)]
    pub fn forwarded_family(&self) -> Option<&'static str> {
        self.config.forward_auth.then_some(self.binding.family)
    }

    /// The labels that its config gives it.
    #[doc(hidden)]
    pub fn labels(&self) -> &[String] {
        &self.config.labels
    }

    /// The profile that its config names.
    #[doc(hidden)]
    pub fn profile(&self) -> Option<&str> {
        self.config.profile.as_deref()
    }

    /// The built-in platform that it is on.
    #[doc(hidden)]
    pub fn cloud(&self) -> Option<&'static str> {
        Self::CLOUDS.into_iter().find(|cloud| self.config.platform.as_deref() == Some(cloud))
    }

    /// The cloud's region, as its config names it.
    #[doc(hidden)]
    pub fn region(&self) -> Option<&str> {
        self.config.region.as_deref()
    }

    /// Whether it is to be asked about its models.
    #[doc(hidden)]
    pub fn discovers(&self) -> bool {
        self.config.discover
    }

    /// Gives `target` each of `rules` that neither it nor this client states.
    #[doc(hidden)]
    pub fn add_default_rules(&self, target: &mut TargetConfig, rules: toml::Table) {
        for (name, value) in rules {
            if !self.config.rules.as_ref().is_some_and(|own| own.contains_key(&name)) {
                target.rules.get_or_insert_default().entry(name).or_insert(value);
            }
        }
    }

    /// Whether `other` was made from the same settings, so that either can stand for both.
    #[doc(hidden)]
    pub fn has_settings_of(&self, other: &Self) -> bool {
        (&self.name, &self.config, &self.key, &self.pool.connector.authorities)
            == (&other.name, &other.config, &other.key, &other.pool.connector.authorities)
    }

    pub(crate) fn breaker(&self, target: &str, model: &str, operation: Operation) -> Arc<Breaker> {
        let mut breakers = lock(&self.breakers);
        if breakers.len() == breakers.capacity() {
            // Those that no target holds any more make room, so the map grows only with what is in use.
            breakers.retain(|_, breaker| breaker.strong_count() > 0);
        }
        let known = breakers.entry((target.to_owned(), model.to_owned(), operation)).or_default();
        let breaker =
            known.upgrade().unwrap_or_else(|| Breaker::new(self.config.effective_breaker()).into());
        *known = Arc::downgrade(&breaker);
        breaker
    }

    pub(crate) fn counters(&self) -> ScopedStore {
        self.counters.get_or_init(|| ScopedStore::new(Arc::new(MemoryStore::default()), "")).clone()
    }

    pub(crate) fn platform_call<'a>(
        &'a self,
        model: &'a str,
        operation: Operation,
        stream: bool,
        usual_path: Option<&'a str>,
    ) -> PlatformCall<'a> {
        let (format, base_path) = (self.format(), self.address.base_path.as_str());
        PlatformCall { format, model, operation, stream, base_path, usual_path }
    }

    /// Connections of their own, for work on a runtime that will not last.
    pub(crate) fn separate_pool(&self) -> Result<Arc<Pool>, SettingError> {
        Ok(Pool::of_provider(
            &self.name,
            Connector::new(&self.address, connect_options(&self.config))?,
        ))
    }

    pub(crate) fn connect_timeout(&self) -> Duration {
        connect_options(&self.config).timeout
    }

    /// When a call that starts at `start` has to be over.
    pub(crate) fn deadline(&self, start: Instant) -> Option<Instant> {
        self.config.timeout_ms.map(|limit| start + Duration::from_millis(limit.get()))
    }

    pub(crate) fn watchdog(&self, deadline: Option<Instant>) -> Watchdog {
        Watchdog::new(Duration::from_millis(self.config.idle_timeout_ms.get()), deadline)
    }

    /// The secrets of a call that is sent with `headers`.
    pub(crate) fn secrets_with(&self, headers: &HeaderMap) -> Secrets {
        // Only a caller or a platform can add one that is not known yet.
        if !self.config.forward_auth && self.is_direct {
            return self.secrets.clone();
        }
        let added =
            headers.iter().filter(|(name, value)| value.is_sensitive() || self.is_credential(name));
        self.secrets.and(added.filter_map(|(_, value)| value.to_str().ok()))
    }

    pub(crate) fn is_credential(&self, name: &HeaderName) -> bool {
        self.binding.credential_headers.contains(&name.as_str()) || names_a_secret(name.as_str())
    }
}

fn connect_options(config: &ClientConfig) -> ConnectOptions<'_> {
    ConnectOptions {
        timeout: Duration::from_millis(config.connect_timeout_ms.get()),
        proxy: config.proxy.as_deref(),
        ca_file: config.ca_file.as_deref(),
    }
}

fn clean_key(key: &str) -> Result<&str, SettingError> {
    let key = key.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let problem = match key.chars().position(|c| !c.is_ascii_graphic()) {
        _ if key.is_empty() => "names a variable that is empty".to_owned(),
        Some(at) => format!(
            "names a variable whose character {} is a space or not ASCII; copy the key again",
            at + 1
        ),
        None => return Ok(key),
    };
    Err(SettingError::new("api_key_env", problem))
}

fn extra_headers(config: &ClientConfig, binding: &HttpBinding) -> Result<HeaderMap, SettingError> {
    let mut extra = HeaderMap::new();
    for (name, value) in &config.extra_headers {
        let refuse = |why: &str| SettingError::new("extra_headers", format!("has `{name}`, {why}"));
        let name =
            HeaderName::try_from(name.trim()).map_err(|_| refuse("which is not a header name"))?;
        let mut value = HeaderValue::try_from(value.trim())
            .map_err(|_| refuse("whose value holds a control character"))?;
        if name == binding.key_header
            || (config.forward_auth && binding.credential_headers.contains(&name.as_str()))
        {
            return Err(refuse("which holds the credential; use `api_key_env` or `forward_auth`"));
        }
        if headers::is_computed(&name) {
            return Err(refuse("which the gateway sets itself"));
        }
        value.set_sensitive(names_a_secret(name.as_str()));
        extra.insert(name, value);
    }
    Ok(extra)
}
