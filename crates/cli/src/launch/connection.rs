//! How a program reaches the gateway.

use std::env;
use std::process::Command;

use anyhow::ensure;

use super::choices::Choices;
use crate::environment;

pub(super) use crate::keys::KEY_VARIABLE;

/// The gateway's name among an agent's providers.
pub(super) const PROVIDER: &str = "switchyard";

pub(super) struct Connection<'a> {
    pub(super) url: &'a str,
    pub(super) key: String,
    pub(super) choices: &'a Choices,
    /// Claude Code's setting that shows the gateway's last call.
    pub(super) status_line: Option<serde_json::Value>,
}

impl<'a> Connection<'a> {
    pub(super) fn new(url: &'a str, choices: &'a Choices, needs_key: bool) -> anyhow::Result<Self> {
        let key = environment::text(KEY_VARIABLE);
        ensure!(
            key.is_some() || !needs_key,
            "this config asks callers for a key, so put the agent's in `{KEY_VARIABLE}`"
        );
        // No agent starts without a key, even if the gateway asks for none.
        let key = key.unwrap_or_else(|| "unused".into());
        Ok(Self { url, key, choices, status_line: None })
    }

    /// The base URL of OpenAI's SDKs.
    pub(super) fn openai_url(&self) -> String {
        format!("{}/v1", self.url)
    }

    /// Sets what every program needs.
    pub(super) fn prepare(&self, command: &mut Command) {
        command.env(KEY_VARIABLE, &self.key);
        bypass_proxy(command);
    }

    /// The variables that point OpenAI's and Anthropic's SDKs at the gateway.
    pub(super) fn sdk_variables(&self) -> Vec<(&'static str, String)> {
        let mut variables = vec![
            ("OPENAI_BASE_URL", self.openai_url()),
            ("ANTHROPIC_BASE_URL", self.url.to_owned()),
            // LiteLLM, LangChain and LlamaIndex read these, and some prefer them.
            ("OPENAI_API_BASE", self.openai_url()),
            ("ANTHROPIC_API_BASE", self.url.to_owned()),
        ];
        for (family, name) in [("openai", "OPENAI_API_KEY"), ("anthropic", "ANTHROPIC_API_KEY")] {
            if !self.forwards_key_of(family) || env::var_os(name).is_none() {
                variables.push((name, self.key.clone()));
            }
        }
        variables
    }

    pub(super) fn prepare_sdks(&self, command: &mut Command) {
        command.envs(self.sdk_variables());
        if !self.forwards_key_of("anthropic") {
            // The SDK would send it beside the key.
            command.env_remove("ANTHROPIC_AUTH_TOKEN");
        }
    }

    fn forwards_key_of(&self, family: &str) -> bool {
        let mut upstreams = self.choices.main.client().deployments();
        upstreams.any(|upstream| upstream.provider().forwarded_family() == Some(family))
    }
}

/// A company's proxy cannot reach this machine's loopback.
fn bypass_proxy(command: &mut Command) {
    const NAMES: [&str; 2] = ["no_proxy", "NO_PROXY"];

    for name in NAMES {
        match environment::text(name).or_else(|| NAMES.into_iter().find_map(environment::text)) {
            // Some programs know the wildcard only when it stands alone.
            Some(hosts) if hosts == "*" => command.env(name, hosts),
            Some(hosts) => command.env(name, format!("{hosts},127.0.0.1")),
            None => command.env(name, "127.0.0.1"),
        };
    }
}
