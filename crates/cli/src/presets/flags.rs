//! The flags that name models, in place of a config file.

use std::num::NonZeroU64;
use std::str::FromStr;

use anyhow::{Context, bail, ensure};

use super::config_text::{self, Discovery};
use super::role::Role;
use super::target::{Price, Target};
use super::{ModelName, Preset, clouds, is_set, subscription};
use crate::pipe::tell;

/// A window below this is too small to be of use, so the number probably lacks its `k`.
const SMALLEST_LIKELY_WINDOW: u64 = 1000;
/// The tokens above which a prompt goes to the model of `--long-context`, unless a flag says otherwise.
const LONG_PROMPT: NonZeroU64 = NonZeroU64::new(60_000).unwrap();

#[derive(clap::Args)]
#[command(next_help_heading = "Models")]
pub(crate) struct Models {
    /// The one model to use, such as `ollama/qwen3`
    #[arg(short, long, value_name = "PROVIDER/MODEL", conflicts_with_all = ["capable", "efficient"])]
    model: Option<ModelName>,
    /// The strong model of the route `auto`, for when the work goes badly
    #[arg(long, value_name = "PROVIDER/MODEL", requires = "efficient")]
    capable: Option<ModelName>,
    /// The cheap model of the route `auto`, for the rest
    #[arg(long, value_name = "PROVIDER/MODEL", requires = "capable")]
    efficient: Option<ModelName>,
    /// A third model for the route `auto`, for a first failure or a stall. The capable one is then kept for worse
    #[arg(long, value_name = "PROVIDER/MODEL", requires = "capable", conflicts_with = "model")]
    middle: Option<ModelName>,
    /// The model for titles and summaries
    #[arg(long, value_name = "PROVIDER/MODEL")]
    background: Option<ModelName>,
    /// The model for requests with images
    #[arg(long, value_name = "PROVIDER/MODEL")]
    vision: Option<ModelName>,
    /// The model for requests that offer the provider's web search
    #[arg(long, value_name = "PROVIDER/MODEL")]
    search: Option<ModelName>,
    /// The model for long prompts
    #[arg(long, value_name = "PROVIDER/MODEL")]
    long_context: Option<ModelName>,
    /// The tokens above which a prompt is long [default: 60k]
    #[arg(long, value_name = "TOKENS", requires = "long_context")]
    long_context_above: Option<Tokens>,
    /// Another address for a provider. WHICH is a flag's name, such as `capable`, a provider or a model
    #[arg(long, value_name = "[WHICH=]URL")]
    base_url: Vec<Setting<String>>,
    /// Dollars a million tokens: input/output, then perhaps /cached input, then /cache write
    #[arg(long, value_name = "[WHICH=]IN/OUT")]
    price: Vec<Setting<Price>>,
    /// The most tokens that a model takes, such as `131072` or `200k`
    #[arg(long, value_name = "[WHICH=]TOKENS")]
    context_window: Vec<Setting<Tokens>>,
    /// Let Claude Code use its subscription login for Anthropic's models, in place of an API key
    #[arg(long)]
    subscription: bool,
}

impl Models {
    pub(crate) fn is_empty(&self) -> bool {
        self.model.is_none() && self.capable.is_none()
    }

    /// The config file that these flags stand for.
    pub(crate) fn config_text(&self, discovery: Discovery<'_>) -> anyhow::Result<String> {
        ensure!(
            !self.is_empty(),
            "name a model, as in `--model ollama/qwen3`, or two with `--capable` and `--efficient`"
        );
        self.check_scopes("--base-url", &self.base_url)?;
        ensure!(
            self.base_url.iter().all(|url| url.value.contains("://")),
            "`--base-url` must start with `http://` or `https://`"
        );
        self.check_scopes("--price", &self.price)?;
        self.check_scopes("--context-window", &self.context_window)?;
        let mut providers = self.named().map(|(_, name)| name.preset.name);
        let first = providers.next();
        if providers.any(|other| Some(other) != first) {
            // One provider's key must not go to the other's address.
            ensure!(
                self.base_url.iter().all(|setting| setting.which.is_some()),
                "the models have different providers, so write {}",
                Vec::from_iter(self.named().map(|it| format!("`--base-url {}=URL`", it.0.name())))
                    .join(" or ")
            );
        }
        let long_prompt = self.long_context_above.as_ref().map_or(LONG_PROMPT, |tokens| tokens.0);
        Ok(config_text::write(&self.targets()?, long_prompt, discovery))
    }

    fn targets(&self) -> anyhow::Result<Vec<Target<'_>>> {
        let mut targets: Vec<Target<'_>> = Vec::new();
        for (role, name) in self.named() {
            let address = find(&self.base_url, role, name).map(String::as_str);
            let target = Target {
                role,
                more_roles: Vec::new(),
                name,
                format: name.preset.format(address),
                base_url: name.preset.base_url(address),
                cloud: clouds::keys(name, address)?,
                price: find(&self.price, role, name),
                context_window: find(&self.context_window, role, name).map(|tokens| tokens.0),
                takes_login: false,
            };
            // A model that is named again stays one target, with its settings and its prompt cache.
            let has_own_address = self.base_url.iter().any(|it| it.names(role));
            let earlier = targets.iter_mut().find(|it| {
                it.name.to_string() == name.to_string()
                    && (!has_own_address || it.base_url == target.base_url)
            });
            match earlier.filter(|_| role.has_condition()) {
                Some(earlier) => {
                    earlier.more_roles.push(role);
                    earlier.price = earlier.price.or(target.price);
                    earlier.context_window = earlier.context_window.or(target.context_window);
                }
                None => targets.push(target),
            }
        }
        if self.subscription {
            subscription::give_login(&mut targets)?;
        }
        Ok(targets)
    }

    /// Fails with the name of each key that is needed and not set.
    pub(crate) fn check_keys(&self) -> anyhow::Result<()> {
        let targets = self.targets()?;
        let presets = targets.iter().filter(|it| !it.takes_login).map(|it| it.name.preset);
        let mut missing: Vec<_> = presets
            .filter_map(|preset| Some((preset.key_variable()?, preset.name)))
            .filter(|(variable, _)| !is_set(variable))
            .map(|(variable, provider)| {
                let may_subscribe = provider == subscription::PROVIDER && !self.subscription;
                let other_way = " (or add `--subscription` to use Claude Code's own login)";
                format!(
                    "{variable} to your key for {provider}{}",
                    if may_subscribe { other_way } else { "" }
                )
            })
            .collect();
        missing.sort();
        missing.dedup();
        ensure!(missing.is_empty(), "set the environment variable {}", missing.join(", and "));
        Ok(())
    }

    /// Warns of each window that looks like a number of thousands.
    pub(crate) fn warn_of_small_windows(&self) {
        for (role, name) in self.named() {
            if let Some(Tokens(tokens)) = find(&self.context_window, role, name)
                && tokens.get() < SMALLEST_LIKELY_WINDOW
            {
                tell(format_args!(
                    "warning: `{name}` is given a window of only {tokens} tokens. Did you mean `--context-window {tokens}k`?"
                ));
            }
        }
    }

    /// The names of the Ollama models whose window no flag gives.
    pub(crate) fn at_ollama_without_window(&self) -> impl Iterator<Item = &str> {
        let models = self.named().filter(|(role, name)| {
            name.preset.name == "ollama" && find(&self.context_window, *role, name).is_none()
        });
        models.map(|(_, name)| name.id.as_str())
    }

    /// Each model with its role, the capable one first.
    fn named(&self) -> impl Iterator<Item = (Role, &ModelName)> {
        let flags = [
            (Role::Model, &self.model),
            (Role::Capable, &self.capable),
            (Role::Middle, &self.middle),
            (Role::Efficient, &self.efficient),
            (Role::Vision, &self.vision),
            (Role::Search, &self.search),
            (Role::LongContext, &self.long_context),
            (Role::Background, &self.background),
        ];
        flags.into_iter().filter_map(|(role, name)| Some((role, name.as_ref()?)))
    }

    fn check_scopes<T>(&self, flag: &str, settings: &[Setting<T>]) -> anyhow::Result<()> {
        for setting in settings {
            if let Some(which) = &setting.which
                && !self.named().any(|(role, name)| setting.is_for(role, name))
            {
                let names: Vec<_> = self.named().map(|(_, name)| name.to_string()).collect();
                bail!(
                    "`{flag}` is given for `{which}`, but the models are {}",
                    names.join(" and ")
                );
            }
        }
        Ok(())
    }
}

/// `[WHICH=]VALUE`: a value for one model, or for all.
#[derive(Clone)]
struct Setting<T> {
    which: Option<String>,
    value: T,
}

impl<T> Setting<T> {
    fn names(&self, role: Role) -> bool {
        self.which.as_deref().is_some_and(|which| role.is_named(which))
    }

    fn is_for(&self, role: Role, name: &ModelName) -> bool {
        self.which.as_deref().is_none_or(|which| {
            role.is_named(which)
                || which == name.id
                || Preset::named(which).is_some_and(|preset| preset.name == name.preset.name)
                || which.parse().is_ok_and(|it: ModelName| it.to_string() == name.to_string())
        })
    }
}

/// The last value that names this model, or else the last for all.
fn find<'a, T>(settings: &'a [Setting<T>], role: Role, name: &ModelName) -> Option<&'a T> {
    let fitting = settings.iter().filter(|setting| setting.is_for(role, name));
    fitting.max_by_key(|setting| setting.which.is_some()).map(|setting| &setting.value)
}

impl<T: FromStr<Err: Into<anyhow::Error>>> FromStr for Setting<T> {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        // A URL's query has equals signs too.
        let (which, value) = match text.split_once('=') {
            Some((which, value)) if !which.contains('?') => (Some(which.trim().to_owned()), value),
            _ => (None, text),
        };
        Ok(Self { which, value: value.trim().parse().map_err(Into::into)? })
    }
}

impl FromStr for Price {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let dollars = |part: &str| {
            let number: f64 = part.trim().trim_start_matches('$').parse().ok()?;
            (number.is_finite() && number >= 0.0).then_some(number)
        };
        let parts = text.split('/').map(dollars).collect::<Option<Vec<_>>>();
        let parts = parts.filter(|parts| (2..=Self::PARTS.len()).contains(&parts.len()));
        parts.map(Self).context("write two to four numbers, as in `3/15` or `3/15/0.3/3.75`")
    }
}

#[derive(Clone)]
struct Tokens(NonZeroU64);

impl FromStr for Tokens {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let tokens = count(&text.replace(['_', ' '], "").to_ascii_lowercase());
        let tokens = tokens.and_then(NonZeroU64::new);
        tokens.map(Self).context("write a number of tokens, as in `131072`, `200k` or `1.05M`")
    }
}

/// Reads `200,000`, `200k` or `1.05m`. It refuses `1,05m` and `200.000`, which mean different numbers
/// in different countries.
fn count(text: &str) -> Option<u64> {
    let scaled = |suffix, zeros| Some((text.strip_suffix(suffix)?, zeros));
    let (number, zeros) = scaled('k', 3).or(scaled('m', 6)).unwrap_or((text, 0));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let is_last_group_of_three = whole.rsplit_once(',').is_none_or(|(_, last)| last.len() == 3);
    if !is_last_group_of_three || fraction.len() > zeros {
        return None;
    }
    let whole = u64::from(whole.replace(',', "").parse::<u32>().ok()?);
    format!("{whole}{fraction:0<zeros$}").parse().ok()
}
