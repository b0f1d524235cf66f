//! Undoes in a reply what was done to its request, and wraps the signatures that the caller keeps.
//!
//! All of that is written once, for chunks. A whole reply is taken apart and folded again, so it
//! cannot differ from its stream.

mod context;
mod exchange;
mod in_text;
mod patch;
mod record;
mod restore;
mod seal;
mod stop_sequences;
mod usage;

use bytes::Bytes;
use switchyard_protocol::json::{Document, Writer};
use switchyard_protocol::{
    AggLlmResponse, Block, ErrorKind, LlmError, PreservationMetadata, Stop, StopReason,
};

pub use context::ExchangeContext;
pub(crate) use exchange::Exchange;
pub(crate) use patch::{name_model, tag_signatures};
pub(crate) use record::Recorder;
pub(crate) use restore::Restorer;
pub(crate) use usage::UsageTally;

use crate::formats::{errors, failed, fold, is_whole};
use crate::{Caller, Codec, FormatTraits};

pub(crate) fn decode(
    codec: &dyn Codec,
    body: Bytes,
    context: &ExchangeContext,
) -> Result<AggLlmResponse, LlmError> {
    let mut document = Document::parse(body).map_err(errors::unreadable)?;
    let mut restorer = Restorer::new(context);
    if let Some(exchange) = context.exchange.as_ref()
        && restorer.is_none()
        && let Some(tagged) = tag_signatures(codec, &document, exchange)
    {
        document = Document::parse(tagged).map_err(errors::unreadable)?;
    }
    let mut reply = codec.decode_response(document.root().object().map_err(errors::unreadable)?)?;
    if let Some(restorer) = &mut restorer {
        let mut chunks = Vec::new();
        let stays_in_format = context.caller.format == Some(codec.format());
        let extensions = reply.extensions.take_if(|_| stays_in_format);
        reply.into_chunks().for_each(|chunk| restorer.push(chunk, &mut chunks));
        reply = fold(&chunks)?;
        reply.extensions = extensions;
    }
    if let Some(mut recorder) = Recorder::new(context) {
        reply.clone().into_chunks().for_each(|chunk| recorder.push(&chunk));
    }
    if restorer.is_none() {
        reply.preservation = PreservationMetadata::new(codec.format(), &document, reply.clone());
    }
    Ok(reply)
}

pub(crate) fn encode(
    codec: &dyn Codec,
    reply: &AggLlmResponse,
    caller: &Caller,
) -> Result<Bytes, LlmError> {
    if let Some(body) = reply.untouched_body()
        && reply.preservation.source() == Some(&codec.format())
    {
        return Ok(name_model(codec, body.bytes(), caller).unwrap_or_else(|| body.bytes().clone()));
    }
    let mut reply = reply.clone();
    if reply.usage.and_then(|usage| usage.input_tokens.and(usage.output_tokens)).is_none() {
        let mut tally = UsageTally::default();
        reply.clone().into_chunks().for_each(|chunk| tally.push(&chunk));
        reply.usage = tally.estimate(caller).or(reply.usage);
    }
    caller.complete(codec.traits(), &mut reply.id, &mut reply.model, &mut reply.created);
    let has_calls = reply.tool_calls().next().is_some();
    settle(&mut reply.stop, has_calls, codec.traits())?;
    let last = reply.content.len().saturating_sub(1);
    for (index, block) in reply.content.iter_mut().enumerate() {
        let Some(call) = block.as_tool_call().filter(|call| !is_whole(call)) else { continue };
        if index == last && reply.stop.reason.is_cut_short() {
            continue;
        }
        if call.arguments.is_absent() {
            block.set_streamed("{}".into());
        } else if codec.traits().object_arguments {
            return Err(broken_arguments(block));
        }
    }
    Ok(Writer::object(1024, |out| codec.encode_response(&reply, caller, out)).into_bytes())
}

/// Makes the reason one that the caller acts on rightly, or an error if its format has none.
pub(crate) fn settle(
    stop: &mut Stop,
    has_calls: bool,
    traits: &FormatTraits,
) -> Result<(), LlmError> {
    match stop.reason {
        StopReason::EndTurn if has_calls => stop.reason = StopReason::ToolUse,
        StopReason::BrokenSchema if !traits.reports_broken_schema => {
            return Err(LlmError::new(
                ErrorKind::Provider,
                "the model's output broke the schema that it was held to",
            ));
        }
        StopReason::Failed if !traits.reports_failed_generation => return Err(failed(stop)),
        _ => {}
    }
    Ok(())
}

pub(crate) fn broken_arguments(block: &Block) -> LlmError {
    let name = block.as_tool_call().map(|call| call.name.to_string()).unwrap_or_default();
    LlmError::new(
        ErrorKind::Provider,
        format!("the model called `{name:.64}` with arguments that are not a JSON object"),
    )
}
