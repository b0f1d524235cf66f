//! Well-known providers, so that `provider/model` is enough to name a target.

mod clouds;
mod config_text;
mod flags;
mod role;
mod route_text;
mod subscription;
mod target;

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, bail};
use switchyard_protocol::WireFormat::{
    self, AnthropicMessages, Gemini, OpenAiChat, OpenAiResponses,
};

use self::Key::{Optional, Required};
pub(crate) use self::config_text::Discovery;
pub(crate) use self::flags::Models;
use crate::environment;

#[rustfmt::skip]
static PRESETS: [Preset; 21] = [
    preset("anthropic",  AnthropicMessages, Required("ANTHROPIC_API_KEY"),  "https://api.anthropic.com", ""),
    preset("cerebras",   OpenAiChat,        Required("CEREBRAS_API_KEY"),   "https://api.cerebras.ai", "/v1"),
    preset("dashscope",  OpenAiChat,        Required("DASHSCOPE_API_KEY"),  "https://dashscope-intl.aliyuncs.com", "/compatible-mode/v1"),
    preset("deepseek",   OpenAiChat,        Required("DEEPSEEK_API_KEY"),   "https://api.deepseek.com", ""),
    preset("fireworks",  OpenAiChat,        Required("FIREWORKS_API_KEY"),  "https://api.fireworks.ai", "/inference/v1"),
    preset("gemini",     OpenAiChat,        Required("GEMINI_API_KEY"),     "https://generativelanguage.googleapis.com", "/v1beta/openai").at_origin(Gemini, "/v1beta"),
    preset("groq",       OpenAiChat,        Required("GROQ_API_KEY"),       "https://api.groq.com", "/openai/v1"),
    preset("llama_cpp",  OpenAiChat,        Optional("LLAMA_API_KEY"),      "http://127.0.0.1:8080", "/v1"),
    preset("lm_studio",  OpenAiChat,        Optional("LM_API_TOKEN"),       "http://127.0.0.1:1234", "/v1"),
    preset("minimax",    OpenAiChat,        Required("MINIMAX_API_KEY"),    "https://api.minimax.io", "/v1"),
    preset("mistral",    OpenAiChat,        Required("MISTRAL_API_KEY"),    "https://api.mistral.ai", "/v1"),
    preset("moonshot",   OpenAiChat,        Required("MOONSHOT_API_KEY"),   "https://api.moonshot.ai", "/v1"),
    preset("nvidia",     OpenAiChat,        Required("NVIDIA_API_KEY"),     "https://integrate.api.nvidia.com", "/v1"),
    preset("ollama",     OpenAiChat,        Optional("OLLAMA_API_KEY"),     "http://127.0.0.1:11434", "/v1"),
    preset("openai",     OpenAiResponses,   Required("OPENAI_API_KEY"),     "https://api.openai.com", "/v1"),
    preset("openrouter", OpenAiChat,        Required("OPENROUTER_API_KEY"), "https://openrouter.ai", "/api/v1"),
    preset("sglang",     OpenAiChat,        Optional("SGLANG_API_KEY"),     "http://127.0.0.1:30000", "/v1"),
    preset("together",   OpenAiChat,        Required("TOGETHER_API_KEY"),   "https://api.together.ai", "/v1"),
    preset("vllm",       OpenAiChat,        Optional("VLLM_API_KEY"),       "http://127.0.0.1:8000", "/v1"),
    preset("xai",        OpenAiChat,        Required("XAI_API_KEY"),        "https://api.x.ai", "/v1"),
    preset("zai",        OpenAiChat,        Required("ZAI_API_KEY"),        "https://api.z.ai", "/api/paas/v4"),
];

/// A cloud's format, address and key depend on the model and the environment, so [`clouds`] gives those.
static CLOUDS: [Preset; 3] = [cloud("azure"), cloud("bedrock"), cloud("vertex")];

/// The providers that are asked about their models. The catalogue knows the others'.
const ASKED: [&str; 6] = ["llama_cpp", "lm_studio", "ollama", "openrouter", "sglang", "vllm"];

struct Preset {
    /// Also the name of its profile.
    name: &'static str,
    format: WireFormat,
    key: Key,
    origin: &'static str,
    path: &'static str,
    /// The format and path at the provider itself, if it has a better API than the proxies for it.
    at_origin: Option<(WireFormat, &'static str)>,
}

/// The variable that usually holds a provider's key.
#[derive(Clone, Copy)]
enum Key {
    Required(&'static str),
    /// Sent if it is set.
    Optional(&'static str),
    /// None is needed, since the cloud has credentials of its own.
    OfCloud,
}

const fn preset(
    name: &'static str,
    format: WireFormat,
    key: Key,
    origin: &'static str,
    path: &'static str,
) -> Preset {
    Preset { name, format, key, origin, path, at_origin: None }
}

const fn cloud(name: &'static str) -> Preset {
    preset(name, OpenAiChat, Key::OfCloud, "", "")
}

impl Preset {
    fn all() -> impl Iterator<Item = &'static Self> {
        PRESETS.iter().chain(&CLOUDS)
    }

    /// Case and punctuation do not count, so `llama.cpp` and `LMStudio` are known too.
    fn named(name: &str) -> Option<&'static Self> {
        let letters = |name: &str| name.replace(['.', '-', '_', ' '], "").to_ascii_lowercase();
        Self::all().find(|preset| letters(preset.name) == letters(name))
    }

    const fn at_origin(self, format: WireFormat, path: &'static str) -> Self {
        Self { at_origin: Some((format, path)), ..self }
    }

    /// The format at `address`, or else at the provider itself.
    fn format(&self, address: Option<&str>) -> WireFormat {
        self.at_origin.filter(|_| address.is_none()).map_or(self.format, |(format, _)| format)
    }

    /// An address that has no path gets the usual one.
    fn base_url(&self, address: Option<&str>) -> String {
        if let (None, Some((_, path))) = (address, self.at_origin) {
            return [self.origin, path].concat();
        }
        let address = address.unwrap_or(self.origin).trim_end_matches('/');
        let is_bare = address.split_once("://").is_some_and(|(_, rest)| !rest.contains(['/', '?']));
        [address, if is_bare { self.path } else { "" }].concat()
    }

    fn is_asked(&self) -> bool {
        ASKED.contains(&self.name)
    }

    fn key_variable(&self) -> Option<&'static str> {
        match self.key {
            Required(variable) => Some(variable),
            Optional(variable) => is_set(variable).then_some(variable),
            Key::OfCloud => None,
        }
    }
}

/// The usual spelling of a provider's name, such as `zai` for `Z.ai`.
pub(crate) fn provider_name(typed: &str) -> Option<&'static str> {
    Preset::named(typed).map(|preset| preset.name)
}

/// The format and base URL of the provider `name`, at `address` or else at its usual one.
pub(crate) fn provider_defaults(name: &str, address: Option<&str>) -> Option<(WireFormat, String)> {
    let preset = Preset::named(name).filter(|preset| !matches!(preset.key, Key::OfCloud));
    preset.map(|preset| (preset.format(address), preset.base_url(address)))
}

fn is_set(variable: &str) -> bool {
    environment::text(variable).is_some()
}

/// `provider/model`. The model's own name may hold more slashes.
#[derive(Clone)]
struct ModelName {
    preset: &'static Preset,
    id: String,
    /// The provider as the user spelt it.
    typed_provider: String,
}

impl ModelName {
    /// The usual spelling, and the user's.
    fn spellings(&self) -> [String; 2] {
        [self.to_string(), format!("{}/{}", self.typed_provider, self.id)]
    }
}

impl FromStr for ModelName {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let (provider, id) = text.split_once('/').unwrap_or((text, ""));
        let preset = Preset::named(provider).with_context(|| {
            let mut names: Vec<_> = Preset::all().map(|preset| preset.name).collect();
            names.sort_unstable();
            format!("write PROVIDER/MODEL, where the provider is one of {}", names.join(", "))
        })?;
        let id = id.trim();
        if id.is_empty() || id.contains(char::is_control) {
            bail!("write `{}/MODEL`, with the model's name at that provider", preset.name);
        }
        Ok(Self { preset, id: id.to_owned(), typed_provider: provider.trim().to_owned() })
    }
}

impl fmt::Display for ModelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.preset.name, self.id)
    }
}
