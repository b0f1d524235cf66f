//! What a wire format has to provide. Everything that formats share is done above this trait.

use std::borrow::Cow;

use switchyard_protocol::json::{JsonError, Node, Outline, Writer};
use switchyard_protocol::{
    AggLlmResponse, Block, FormatId, LlmError, LlmRequest, LlmResponseChunk, RawJson, Text,
};

use crate::{
    Caller, Endpoint, FormatTraits, Frames, HttpBinding, ListedModel, Operation, RequestHead, Rules,
};

/// Reads and writes one JSON wire format.
///
/// A codec only spells. The engine replays what is untouched, fits a request to its target before
/// [`encode_request`](Self::encode_request) sees it, and puts a stream's chunks in order.
pub trait Codec: Send + Sync + 'static {
    /// The name to register it under.
    fn format(&self) -> FormatId;

    /// Reads a request. Members that it does not know go into [`Node::unread`] extensions.
    fn decode_request(&self, body: Node<'_>) -> Result<LlmRequest, JsonError>;

    /// Writes the members of a request.
    fn encode_request(&self, request: &LlmRequest, rules: &Rules, out: &mut Writer<'_>);

    /// Reads a whole reply.
    fn decode_response(&self, body: Node<'_>) -> Result<AggLlmResponse, LlmError>;

    /// Writes the members of a whole reply.
    fn encode_response(&self, reply: &AggLlmResponse, caller: &Caller, out: &mut Writer<'_>);

    /// Writes the members of an error body, and returns its HTTP status.
    fn encode_error(&self, error: &LlmError, out: &mut Writer<'_>) -> u16;

    /// A reader for one stream.
    fn event_reader(&self) -> Box<dyn EventReader>;

    /// A writer for one stream.
    fn event_writer(&self, caller: &Caller) -> Box<dyn EventWriter>;

    /// Facts about the format that the engine works by.
    fn traits(&self) -> &'static FormatTraits {
        &FormatTraits::DEFAULT
    }

    /// How the format travels over HTTP, if it does.
    fn http(&self) -> Option<&'static HttpBinding> {
        None
    }

    /// What a caller asks for, if `head` is that of a request to one of this format's paths.
    fn endpoint(&self, head: &RequestHead<'_>) -> Option<Endpoint> {
        self.http()?.operation_at(head.path).map(Endpoint::from)
    }

    /// Where a provider takes `operation`, below its base URL and perhaps with a query.
    fn path(&self, operation: Operation, _model: &str, _stream: bool) -> Option<Cow<'static, str>> {
        self.http()?.path_of(operation).map(Cow::Borrowed)
    }

    /// Writes the members of the reply at an endpoint that [lists models](Operation::ListModels).
    /// `is_one` says that the endpoint named the model.
    #[doc(hidden)]
    fn encode_models(&self, _models: &[ListedModel<'_>], _is_one: bool, _out: &mut Writer<'_>) {}

    /// Reads the body of a provider's HTTP error. Without an answer here, a reader that knows the
    /// shapes and words of many servers does.
    fn decode_error(&self, _status: u16, _body: Node<'_>) -> Option<LlmError> {
        None
    }

    /// How many replies `request` asks for. Each is paid for, though the neutral form shows one.
    fn reply_count(&self, _request: &LlmRequest) -> u64 {
        1
    }

    /// The largest output limit that a server could read in `request`.
    #[doc(hidden)]
    fn largest_output_limit(&self, request: &LlmRequest) -> Option<u64> {
        request.output.max_tokens
    }

    /// Sets the output limit, in each member in which `request` gave one.
    #[doc(hidden)]
    fn limit_output(&self, request: &mut LlmRequest, tokens: u64) {
        request.limit_output(tokens);
    }

    /// The HTTP headers that `request` needs.
    fn headers(&self, _request: &LlmRequest, _rules: &Rules) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// What is lost if another format leaves out this unknown member.
    fn weigh(&self, _name: &str, _value: &RawJson) -> Weight {
        Weight::Hint
    }

    /// A top-level member to set in `body`, a streaming request, so that its usage is reported.
    fn ask_for_usage(&self, _body: &Outline) -> Option<(&'static str, RawJson)> {
        None
    }

    /// The strings in a reply or event that hold reasoning signatures.
    fn signatures<'a>(&self, _payload: Node<'a>) -> Vec<Node<'a>> {
        Vec::new()
    }

    /// An envelope as the format's callers can keep it in place of one of those signatures.
    #[doc(hidden)]
    fn spell_envelope(&self, envelope: Text) -> Text {
        envelope
    }

    /// The string in a reply or event that names the model.
    fn model_name<'a>(&self, payload: Node<'a>) -> Option<Node<'a>> {
        payload.peek(self.traits().model_member)
    }

    /// The id under which a caller can refer to the block at `index` of a translated reply.
    fn item_id(&self, _reply_id: &str, _index: usize, _block: &Block) -> Option<String> {
        None
    }

    /// Reads the JSON of an opaque block, if a provider could look the block up by an id in it.
    #[doc(hidden)]
    fn stored_item(&self, _opaque: Node<'_>) -> Option<StoredItem> {
        None
    }
}

/// An item that a provider may hold, such as a call of one of its own tools with the result.
#[doc(hidden)]
#[derive(Debug)]
pub struct StoredItem {
    /// The provider's id for it.
    pub id: Text,
    /// It says nothing without what the provider holds.
    pub is_bare: bool,
}

/// Turns one stream's events into chunks.
pub trait EventReader: Send {
    /// Appends what `event` means to `out`. An error that the provider reports is an `Err`.
    fn read(&mut self, event: Node<'_>, out: &mut Vec<LlmResponseChunk>) -> Result<(), LlmError>;

    /// Whether this format's clients take `event`, which has failed, for an error. If they do
    /// not, it is not replayed, and they get an error that they know.
    fn is_error(&self, _event: Node<'_>) -> bool {
        true
    }

    /// Whether the last event, if it gave one delta and nothing else, left this reader as it was.
    /// The reader is then not shown the next events that differ from it only in that delta's text.
    #[doc(hidden)]
    fn is_unchanged_by_delta(&self) -> bool {
        false
    }

    /// Reads `[DONE]`.
    fn read_done(&mut self, _out: &mut Vec<LlmResponseChunk>) {}

    /// Appends `Stop` and `End` if the stream was whole, for a format in which only the end of the
    /// body tells that nothing follows.
    fn read_end_of_body(&mut self, _out: &mut Vec<LlmResponseChunk>) {}
}

/// Turns one stream's chunks into events.
pub trait EventWriter: Send {
    /// Writes the events for `chunk`.
    ///
    /// Chunks come in this order: `Start`; for each block in turn an empty `BlockStart`, its
    /// deltas and `BlockEnd`; `Stop`; `End`. `Usage` may come at any point, and `Error` ends the
    /// stream at any point. A block that is still open at `Stop` was cut short.
    fn write(&mut self, chunk: &LlmResponseChunk, out: &mut Frames<'_>);

    /// Writes something that keeps a silent connection open.
    fn keep_alive(&mut self, out: &mut Frames<'_>) {
        out.comment("keep-alive");
    }

    /// Whether the caller must not get `event`, a provider's event that holds nothing but usage.
    fn withholds(&self, _event: Node<'_>) -> bool {
        false
    }

    /// Takes over from replay after the event `last`. Only for formats that restate content.
    fn resume(&mut self, _last: Node<'_>, _out: &mut Frames<'_>) {}
}

/// What an unknown member of a request is worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Weight {
    /// Bookkeeping, which is left out without a word.
    Nothing,
    /// It is left out with a diagnostic.
    Hint,
    /// The answer would be wrong without it, so the request is refused.
    Guarantee,
}
