//! Reads request bodies from a file, in whichever format they are.

use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use bytes::Bytes;
use serde_json::Deserializer;
use serde_json::value::RawValue;
use switchyard_protocol::{BlockKind, FormatId, LlmRequest, Message, ToolKind, WireFormat};
use switchyard_translation::TranslationEngine;

use crate::lines;

pub(super) fn requests(path: &Path, format: Option<&str>) -> anyhow::Result<Vec<LlmRequest>> {
    let formats: Vec<FormatId> = match format {
        Some(format) => vec![format.into()],
        None => WireFormat::BUILT_IN.iter().map(|format| format.id()).collect(),
    };
    let bytes = Bytes::from(lines::read_text(path, lines::MAX_FILE_MIB)?);
    let read = || {
        let bodies = Deserializer::from_slice(&bytes).into_iter();
        let requests = bodies.zip(1..).map(|(body, number): (Result<&RawValue, _>, usize)| {
            let body = bytes.slice_ref(body.context("it is not JSON")?.get().as_bytes());
            decode(&body, &formats).with_context(|| format!("request {number}"))
        });
        let requests = requests.collect::<anyhow::Result<Vec<_>>>()?;
        ensure!(!requests.is_empty(), "it is empty");
        Ok(requests)
    };
    read().with_context(|| format!("cannot read a request from {}", path.display()))
}

/// Tries each format and keeps the one that recognises the most, since a Chat body often
/// decodes as Messages too, and the other way round.
fn decode(body: &Bytes, formats: &[FormatId]) -> anyhow::Result<LlmRequest> {
    let (engine, mut readings, mut faults) = (TranslationEngine::default(), Vec::new(), Vec::new());
    for format in formats {
        match engine.decode_request(format, body.clone()) {
            Ok(request) if !request.llm_request.messages.is_empty() => {
                readings.push(request.llm_request)
            }
            Ok(_) => faults.push(format!("as {format}, it has no messages")),
            Err(error) => faults.push(format!("as {format}, {error}")),
        }
    }
    readings.into_iter().rev().max_by_key(understood).ok_or_else(|| anyhow!(faults.join("; ")))
}

fn understood(request: &LlmRequest) -> usize {
    let blocks = request.messages.iter().flat_map(Message::blocks);
    let known = blocks.filter(|block| !matches!(block.kind, BlockKind::Opaque(_)));
    let tools = request
        .tools
        .iter()
        .filter(|tool| !matches!(tool.kind, ToolKind::Hosted | ToolKind::Builtin));
    let reasoning = &request.reasoning;
    let settings = [
        request.instruction.is_some(),
        reasoning.effort.is_some(),
        reasoning.budget_tokens.is_some(),
    ];
    known.count() + tools.count() + settings.into_iter().filter(|is_set| *is_set).count()
}
