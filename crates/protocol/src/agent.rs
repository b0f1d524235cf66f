//! What coding agents send that is their own, and belongs to no wire format.

use crate::Block;

/// A coding agent that needs something other than what its format's SDKs need.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Agent {
    /// Anthropic's Claude Code.
    ClaudeCode,
    /// OpenAI's Codex, in a terminal, an editor or its own app.
    Codex,
    /// opencode.
    Opencode,
    /// Qwen Code.
    QwenCode,
    /// Google's Gemini CLI.
    GeminiCli,
}

impl Agent {
    /// The agent that sends this `User-Agent`.
    pub fn from_user_agent(user_agent: &str) -> Option<Self> {
        if user_agent.starts_with("claude-cli/") {
            return Some(Self::ClaudeCode);
        }
        if user_agent.starts_with("opencode/") {
            return Some(Self::Opencode);
        }
        if user_agent.starts_with("QwenCode/") {
            return Some(Self::QwenCode);
        }
        if user_agent.starts_with("GeminiCLI") {
            return Some(Self::GeminiCli);
        }
        let mut words = user_agent.as_bytes().windows("codex".len());
        words.any(|word| word.eq_ignore_ascii_case(b"codex")).then_some(Self::Codex)
    }
}

impl Block {
    /// Whether this is the line with which Claude Code opens its instructions. Anthropic takes it
    /// out only if it comes first, and anywhere else it just spoils the prompt cache.
    pub fn is_billing_line(&self) -> bool {
        self.as_text().is_some_and(|text| text.starts_with("x-anthropic-billing-header:"))
    }
}
