//! Translates LLM requests, replies and streams between OpenAI Chat Completions, OpenAI Responses,
//! Anthropic Messages and Gemini. What stays in one format, untouched, stays the same bytes.
//!
//! ```
//! use switchyard_protocol::WireFormat::{AnthropicMessages, OpenAiChat};
//! use switchyard_translation::{Target, TranslationEngine};
//!
//! let engine = TranslationEngine::default();
//! let body = r#"{"model": "small", "max_tokens": 50, "messages": [{"role": "user", "content": "Hi"}]}"#;
//! let request = engine.decode_request(&AnthropicMessages.into(), body.into())?;
//!
//! let sent = engine.encode_request(&request.llm_request, &Target::new(OpenAiChat))?;
//! assert_eq!(sent.body.to_bytes(), r#"{"model":"small","messages":[{"role":"user","content":"Hi"}],"max_tokens":50}"#);
//!
//! let answer = r#"{"choices": [{"message": {"content": "Hello"}, "finish_reason": "stop"}]}"#;
//! let reply = engine.decode_response(&OpenAiChat.into(), answer.into(), &sent.context)?;
//! let body = engine.encode_response(&AnthropicMessages.into(), &reply, &sent.context)?;
//! assert!(str::from_utf8(&body).unwrap().contains(r#""content":[{"type":"text","text":"Hello"}]"#));
//! # Ok::<(), switchyard_protocol::LlmError>(())
//! ```

mod adapt;
mod binding;
mod call_id;
mod caller;
mod codec;
mod diagnostic;
mod engine;
mod envelope;
mod format_traits;
mod formats;
mod input_only;
mod memory;
mod outgoing;
mod profile;
mod refusal;
mod reply;
mod sse;
mod stream;
mod target;
mod wrapper;

#[doc(hidden)]
pub use binding::ListedModel;
pub use binding::{Endpoint, HttpBinding, Operation, RequestHead};
pub use call_id::CallIds;
pub use caller::Caller;
#[doc(hidden)]
pub use codec::StoredItem;
pub use codec::{Codec, EventReader, EventWriter, Weight};
pub use diagnostic::{Action, Diagnostic};
pub use engine::TranslationEngine;
#[doc(hidden)]
pub use engine::{Compaction, Inputs};
pub use format_traits::FormatTraits;
#[doc(hidden)]
pub use formats::errors::note::{error_with_note, event_with_note};
#[doc(hidden)]
pub use formats::{ReasoningItems, decision_formats};
#[doc(hidden)]
pub use input_only::{InputApi, InputReply};
#[doc(hidden)]
pub use memory::StoredReply;
pub use memory::{Memory, Pinned, Recall, Recalled};
pub use outgoing::EncodedRequest;
pub use profile::{Profile, ProfileError, Rules};
pub use reply::ExchangeContext;
pub use sse::Frames;
#[doc(hidden)]
pub use sse::events_as_array;
pub use stream::{StreamDecoder, StreamEncoder};
#[doc(hidden)]
pub use target::Adjustment;
pub use target::Target;
