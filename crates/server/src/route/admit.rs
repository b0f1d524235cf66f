//! What a route refuses before any provider is called.

use http::HeaderMap;
use switchyard_protocol::{
    Block, BlockKind, ErrorKind, LlmError, LlmRequest, Message, ReasoningParams,
};
use switchyard_translation::HttpBinding;

use super::Route;

impl Route {
    /// Refuses a caller whose `headers` would have a subscription's calls billed after all.
    pub(crate) fn check_login(&self, headers: &HeaderMap) -> Result<(), LlmError> {
        self.client.deployments().try_for_each(|it| it.provider().check_login(headers))
    }

    /// The families of the providers that get the caller's own key.
    pub(crate) fn forwarded_families(&self) -> impl Iterator<Item = &'static str> {
        self.client.deployments().filter_map(|upstream| upstream.provider().forwarded_family())
    }

    /// Refuses what the route cannot serve.
    pub(crate) fn admit(&self, request: &LlmRequest, caller: &HttpBinding) -> Result<(), LlmError> {
        if let Some(family) = self.forwarded_families().find(|family| *family != caller.family) {
            let message = format!(
                "the route `{}` forwards the caller's key to an {family} API, so call it through such an endpoint",
                self.id()
            );
            return Err(LlmError::new(ErrorKind::InvalidRequest, message));
        }
        type IsUsed = fn(&LlmRequest) -> bool;
        let capabilities: [(_, _, IsUsed); 3] = [
            ("tool_calling", self.keys.tool_calling, uses_tools),
            ("vision", self.keys.vision, |request| blocks(request).any(holds_image)),
            ("reasoning", self.keys.reasoning, |request| {
                request.reasoning != ReasoningParams::default()
            }),
        ];
        match capabilities
            .iter()
            .find(|(_, declared, is_used)| *declared == Some(false) && is_used(request))
        {
            Some((name, ..)) => {
                let message = format!(
                    "the route `{}` declares `{name} = false`, and this request needs it",
                    self.id()
                );
                Err(LlmError::new(ErrorKind::Unsupported, message)
                    .with_code("unsupported_capability"))
            }
            None => Ok(()),
        }
    }
}

fn blocks(request: &LlmRequest) -> impl Iterator<Item = &Block> {
    request.messages.iter().flat_map(Message::blocks)
}

fn uses_tools(request: &LlmRequest) -> bool {
    request.offers_tools()
        || request.tool_choice.is_some()
        || request.parallel_tool_calls.is_some()
        || blocks(request)
            .any(|block| matches!(block.kind, BlockKind::ToolCall(_) | BlockKind::ToolResult(_)))
}

fn holds_image(block: &Block) -> bool {
    match &block.kind {
        BlockKind::Image(_) => true,
        BlockKind::ToolResult(result) => {
            result.content.iter().flat_map(Block::seen_through).any(holds_image)
        }
        _ => false,
    }
}
