//! What the readers and writers of every format's replies share.

use switchyard_protocol::json::Node;
use switchyard_protocol::llm::PROGRAM_CALL;
use switchyard_protocol::{
    AggLlmResponse, Block, CallKind, ErrorKind, Fold, FormatId, LlmError, LlmResponseChunk, Stop,
    ToolCall,
};

pub(crate) fn fold(chunks: &[LlmResponseChunk]) -> Result<AggLlmResponse, LlmError> {
    let mut fold = Fold::default();
    chunks.iter().try_for_each(|chunk| fold.push(chunk))?;
    fold.finish()
}

/// The error for a reply that its model failed to write.
#[cold]
pub(crate) fn failed(stop: &Stop) -> LlmError {
    let said = [&stop.raw_reason, &stop.explanation].into_iter().flatten();
    let said: String = said.map(|words| format!(": {words:.500}")).collect();
    LlmError::new(ErrorKind::Provider, format!("the model failed to write a reply{said}"))
}

/// Whether the call's arguments are complete, as far as can be told.
pub(crate) fn is_whole(call: &ToolCall) -> bool {
    call.kind == CallKind::Freeform || call.arguments.to_object().is_some()
}

/// Marks `block` if `call`, which it was read from, was made by code that the provider runs. No model
/// has to read the prompt for such a call.
pub(super) fn mark_program_call(block: &mut Block, call: Node<'_>, format: &FormatId) {
    if call.peek("caller").and_then(|it| it.peek("type")).is_some_and(|it| !it.is("direct")) {
        super::note_spelling(&mut block.extensions, format, PROGRAM_CALL);
    }
}
