//! A client's `responses_reasoning`.

use schemars::JsonSchema;
use serde::Deserialize;
use switchyard_translation::ReasoningItems;

/// Which reasoning items of the history a Responses server is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ResponsesReasoning {
    /// `preserve_encrypted` at OpenAI and Azure and for OpenAI's own models, and else `preserve_plaintext`.
    Auto,
    /// Those with encrypted content or a stored id, without their plain content.
    PreserveEncrypted,
    /// Those with text, without their encrypted content.
    PreservePlaintext,
    /// None.
    Drop,
}

impl ResponsesReasoning {
    /// What it means for `model` at a server with the profile `server`.
    pub(crate) fn items(self, server: &str, model: &str) -> ReasoningItems {
        match self {
            Self::Auto if matches!(server, "openai" | "azure") || is_openais_own(model) => {
                ReasoningItems::Encrypted
            }
            Self::PreserveEncrypted => ReasoningItems::Encrypted,
            Self::Auto | Self::PreservePlaintext => ReasoningItems::Plaintext,
            Self::Drop => ReasoningItems::None,
        }
    }
}

/// Whether only OpenAI serves `model`, under whatever prefix a proxy has given it.
fn is_openais_own(model: &str) -> bool {
    let name = model.rsplit('/').next().unwrap_or(model).to_ascii_lowercase();
    let is_o_series = name.strip_prefix('o').is_some_and(|it| it.starts_with(char::is_numeric));
    is_o_series
        || name.starts_with("codex-")
        || (name.starts_with("gpt-") && !name.starts_with("gpt-oss"))
}
