//! One folder for each wire format. A format's field names appear nowhere else.

mod blocks;
mod chat;
mod converse;
mod decisions;
pub(crate) mod errors;
mod gemini;
pub(crate) mod hint_names;
mod images;
pub(crate) mod media;
mod messages;
mod openai;
mod openai_citations;
mod openai_error;
pub(crate) mod openai_input_only;
mod openai_usage;
mod replies;
mod responses;
mod unknown;

use std::sync::Arc;

use switchyard_protocol::{Block, BlockKind, FormatId, LlmRequest, WireFormat};

use self::blocks::{
    DIGEST_CHARS, digest, is_refusal, object_arguments, only_text, opaque, own_signature,
    plain_text, read_content, read_name, read_signature,
};
pub(crate) use self::blocks::{text_for_every_format, titled};
pub(crate) use self::decisions::DecisionFormat;
pub use self::decisions::decision_formats;
use self::media::{PDF, image_or_pdf};
pub(crate) use self::replies::{failed, fold, is_whole};
pub use self::responses::ReasoningItems;
pub(crate) use self::responses::stored::deletion;
use self::unknown::{ITEM, LIST, MIXED_SHAPES, OTHER_SPELLING, STRING, Unknown, note_spelling};
use crate::input_only::InputApi;
use crate::{Codec, Operation, Profile};

/// The one argument of a function that stands for a freeform tool.
pub(crate) const FREEFORM_ARGUMENT: &str = "input";

pub(crate) fn built_in() -> [Arc<dyn Codec>; 5] {
    [
        Arc::new(chat::Chat),
        Arc::new(responses::Responses),
        Arc::new(messages::Messages),
        Arc::new(gemini::Gemini),
        Arc::new(converse::Converse),
    ]
}

pub(crate) fn input_api(
    operation: Operation,
    format: &FormatId,
    platform: Option<&str>,
    model: &str,
) -> Option<&'static InputApi> {
    let is = |known: WireFormat| *format == known.id();
    match operation {
        _ if is(WireFormat::OpenAiChat) || is(WireFormat::OpenAiResponses) => {
            openai_input_only::api(operation)
        }
        Operation::Embed if is(WireFormat::Gemini) => {
            Some(gemini::embeddings::api(platform, model))
        }
        Operation::Embed if *format == converse::FORMAT => converse::embeddings::api(model),
        _ => None,
    }
}

/// Whether `request` is in a target's `format`, yet has to be translated for its `profile`.
pub(crate) fn is_misspelled_for(
    request: &LlmRequest,
    format: &FormatId,
    profile: &Profile,
) -> bool {
    if request.preservation.source() != Some(format) {
        return false;
    }
    let own = Unknown(request.extensions.as_ref());
    let is_strict = profile.rules(false).is_some_and(|rules| !rules.other_spellings);
    let mut blocks = request.messages.iter().flat_map(|message| &message.content);
    own.is_spelled(MIXED_SHAPES)
        || (is_strict && (own.is_spelled(OTHER_SPELLING) || blocks.any(has_other_spelling)))
}

fn has_other_spelling(block: &Block) -> bool {
    match &block.kind {
        BlockKind::ToolResult(result) => result.content.iter().any(has_other_spelling),
        _ => Unknown(block.extensions.as_ref()).is_spelled(OTHER_SPELLING),
    }
}
