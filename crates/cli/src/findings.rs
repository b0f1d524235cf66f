//! What a server said of a model, in words for the user.

use std::num::NonZeroU64;

use switchyard_llm_client::{Discovered, Upstream};

use crate::show::exact_dollars;

/// One line, such as `a window of 4096 tokens, tools, no thinking`.
pub(crate) fn describe(found: &Discovered) -> String {
    let facts = &found.facts;
    let mut parts = vec![match (facts.context_window, found.trained_window) {
        (Some(window), Some(trained)) if window < trained => {
            format!("a window of {window} tokens (the model can take {trained})")
        }
        (Some(window), _) => format!("a window of {window} tokens"),
        (None, _) => "an unknown window".to_owned(),
    }];
    parts.extend(facts.max_output_tokens.map(|tokens| format!("replies of up to {tokens} tokens")));
    let abilities =
        [("tools", facts.tools), ("thinking", facts.reasoning), ("images", facts.images)];
    for (name, has) in abilities {
        parts.extend(has.map(|has| if has { name.to_owned() } else { format!("no {name}") }));
    }
    parts.extend(facts.price.map(|it| {
        format!("{}/{} a million tokens", exact_dollars(it.input), exact_dollars(it.output))
    }));
    parts.join(", ")
}

/// Whom a window has to be large enough for.
#[derive(Clone, Copy)]
pub(crate) struct WindowNeed {
    pub(crate) who: &'static str,
    pub(crate) tokens: u64,
}

impl WindowNeed {
    /// Its prompt is about 16,000 tokens, and it compacts 33,000 before the end.
    pub(crate) const CLAUDE_CODE: Self = Self { who: "Claude Code", tokens: 64_000 };
    /// The others' prompts are about 10,000 tokens, and they compact near the end.
    pub(crate) const ANY_AGENT: Self = Self { who: "a coding agent", tokens: 32_000 };
}

/// What is wrong with the window of `upstream`, and what to do.
pub(crate) fn window_warning(
    upstream: &Upstream,
    found: Option<&Discovered>,
    need: WindowNeed,
) -> Option<String> {
    let (model, WindowNeed { who, tokens }) = (&upstream.config().id, need);
    let running = found.and_then(|found| Some((found, found.facts.context_window?)));
    match (upstream.config().context_window, running) {
        (Some(stated), Some((found, running))) if running < stated => Some(format!(
            "`{model}` is given a window of {stated} tokens, but its server runs it with {running}. {}",
            remedy(found, stated.get())
        )),
        (_, Some((found, running))) if running.get() < tokens => Some(format!(
            "`{model}` runs with a window of {running} tokens, and {who} needs {tokens} or more. {}",
            remedy(found, tokens)
        )),
        (Some(stated), _) if stated.get() < tokens => Some(format!(
            "`{model}` is given a window of {stated} tokens, and {who} needs {tokens} or more. Raise it if the model takes more."
        )),
        (None, _) if found.is_some_and(|found| found.trained_window.is_some()) => Some(format!(
            "the server did not give the window of `{model}`. Try again once the model is loaded, or state the window."
        )),
        _ => None,
    }
}

fn remedy(found: &Discovered, needed: u64) -> String {
    let trained = found.trained_window.map_or(u64::MAX, NonZeroU64::get);
    if trained < needed {
        return format!("The model takes {trained} at most, so choose another.");
    }
    // One restart should do for every agent.
    let tokens = needed.max(WindowNeed::CLAUDE_CODE.tokens.next_power_of_two()).min(trained);
    match found.server {
        "ollama" => format!(
            "Ollama cuts a longer prompt short without an error. Restart it with `OLLAMA_CONTEXT_LENGTH={tokens}`, or set `num_ctx` in the model's Modelfile."
        ),
        "llama_cpp" => format!("Restart llama-server with `--ctx-size {tokens} --parallel 1`."),
        "lm_studio" => format!("Load the model again with a context length of {tokens}."),
        "sglang" => format!("Restart SGLang with `--context-length {tokens}`."),
        "vllm" => format!("Restart vLLM with `--max-model-len {tokens}`."),
        _ => "Choose a model with a larger one.".to_owned(),
    }
}
