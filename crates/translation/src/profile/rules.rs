//! The rules that a profile can set. Each default is the value that restricts nothing.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use switchyard_protocol::{Effort, ReasoningMode};

use crate::call_id::CallIds;

macro_rules! rules {
    ($($(#[doc = $doc:literal])+ $name:ident: $type:ty = $default:expr,)*) => {
        /// What one server and model accept. The manual lists the rules.
        #[derive(Clone, Debug, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct Rules {
            $($(#[doc = $doc])+ pub(crate) $name: $type,)*
        }

        impl Default for Rules {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        impl Rules {
            /// The value of the rule `name`, as a config file spells it. One that is not set is null.
            pub fn get(&self, name: &str) -> Option<Value> {
                match name {
                    $(stringify!($name) => serde_json::to_value(&self.$name).ok(),)*
                    _ => None,
                }
            }

            /// Sets the rules that `table` names, as a config file spells them.
            pub(crate) fn set(&mut self, table: &toml::Table) -> Result<(), toml::de::Error> {
                let given: Self = table.clone().try_into()?;
                $(if table.contains_key(stringify!($name)) {
                    self.$name = given.$name;
                })*
                Ok(())
            }

            /// Each rule's name and meaning.
            #[doc(hidden)]
            pub const REFERENCE: &[(&str, &str)] = &[$((stringify!($name), concat!($($doc),+).trim_ascii()),)*];
        }
    };
}

rules! {
    /// The `developer` role exists. Otherwise it becomes `system`.
    developer_role: bool = true,
    /// Where instructions may stand after the opening ones: `anywhere`, `after_user` or `nowhere`.
    late_instructions: LateInstructions = LateInstructions::Anywhere,
    /// An instruction can be limited to one turn.
    one_turn_instructions: bool = true,
    /// Claude Code's billing line is sent.
    billing_line: bool = true,
    /// Messages can name their speaker.
    speaker_names: bool = true,
    /// Neighbouring user messages are joined.
    merge_turns: bool = false,
    /// The conversation must open with a user message.
    user_first: bool = false,
    /// Only the assistant may speak after a tool result.
    assistant_after_results: bool = false,
    /// What a closing assistant message is: `finished`, `continued`, `continued_unless_thinking` or `refused`.
    final_assistant: FinalAssistant = FinalAssistant::Continued,
    /// What makes a Chat server continue that message: `none`, `prefix` or `continue_final_message`.
    prefill_switch: PrefillSwitch = PrefillSwitch::None,
    /// Blocks, items and tools that only the format's own provider understands are sent.
    provider_features: bool = true,
    /// OpenRouter's `reasoning` object and a PDF given as an image are understood. Otherwise a request that has one is translated, even within its format.
    other_spellings: bool = true,

    /// Several texts in a Chat message are joined into one string.
    string_content: bool = false,
    /// Text may be empty or all white space.
    blank_text: bool = true,
    /// Half a surrogate pair is accepted. Otherwise it becomes U+FFFD.
    lone_surrogates: bool = true,
    /// The model reads images.
    images: bool = true,
    /// The media types of inline images. Empty allows all.
    image_types: Vec<String> = Vec::new(),
    /// Images can be given by URL.
    image_urls: bool = true,
    /// Images take a level of detail.
    image_detail: bool = true,
    /// The files that the model reads: `any`, `pdf` or `none`.
    documents: Documents = Documents::Any,
    /// Files can be given by URL.
    document_urls: bool = true,
    /// A Chat request gives a file as a `document_url` part, and not as a `file` part.
    document_url_parts: bool = false,
    /// The model hears audio.
    audio: bool = true,
    /// An image, file or recording that no target of the route can read becomes a short note. Otherwise the request is refused.
    media_notes: bool = false,
    /// Tool results can hold images and files.
    media_in_results: bool = true,
    /// A tool result can be flagged as an error.
    error_flag: bool = true,

    /// The ids that calls may have: `any`, `up_to_40`, `up_to_64`, `word`, `word_up_to_64` or `nine_alphanumeric`.
    call_ids: CallIds = CallIds::Any,
    /// The longest tool name, which also limits names to letters, digits, `_` and `-`.
    max_tool_name: Option<usize> = None,
    /// A tool's name cannot start with a digit or `-`.
    letter_first_in_tool_names: bool = false,
    /// The most tools in a request.
    max_tools: Option<usize> = None,
    /// Tools can take plain text as input.
    freeform_tools: bool = true,
    /// Tools can be grouped in namespaces.
    namespaces: bool = true,
    /// Tools can stay hidden until a search finds them.
    deferred_tools: bool = true,
    /// Tools can list sample arguments.
    tool_examples: bool = true,
    /// The provider can search the web.
    web_search: bool = true,
    /// It can do so in a request that has other tools.
    web_search_with_tools: bool = true,
    /// A web search can be limited to domains.
    allowed_domains: bool = true,
    /// A web search can be kept from domains.
    blocked_domains: bool = true,
    /// A tool's schema must be a plain object at its root.
    object_schemas: bool = false,
    /// The root of a tool's schema must have `properties`, and each array in it `items`.
    complete_schemas: bool = false,
    /// A schema's patterns must be ones that Python's `re` compiles. Others are left out, unless the schema is enforced.
    portable_patterns: bool = false,
    /// The highest bound on a length in a schema. Higher ones are left out, unless the schema is enforced.
    max_schema_repetitions: Option<u64> = None,
    /// Keywords to leave out of schemas. An enforced schema loses only annotations, such as `title`.
    omit_schema_keywords: Vec<String> = Vec::new(),
    /// The arguments of earlier calls must be JSON objects. Broken ones are sent as a string within one.
    object_arguments: bool = false,
    /// The schemas that can be enforced: `any`, `openai`, `anthropic` or `none`.
    strict_schemas: Strictness = Strictness::Any,
    /// A tool is strict unless it says otherwise.
    strict_by_default: bool = false,
    /// When a tool call can be forced: `always`, `unless_thinking`, `unless_budget` or `never`.
    forced_tool: Allowed = Allowed::Always,
    /// Where a call cannot be forced, the model is asked for one. Otherwise the request is refused.
    ask_for_tool: bool = false,
    /// The tool choice can forbid calls. Otherwise such a request gets no tools.
    tool_choice_none: bool = true,
    /// The tool choice can name one tool.
    named_tool_choice: bool = true,
    /// The tool choice can name a subset of the tools.
    allowed_tools: bool = true,
    /// A request can forbid several calls in one turn.
    single_call_switch: bool = true,
    /// Earlier calls are accepted only beside tools. In a request without any, they become text.
    calls_need_tools: bool = false,
    /// The model can reason in a request that has tools.
    reasoning_with_tools: bool = true,
    /// The model may write a tool call as text, which is then read as a call.
    tool_calls_in_text: bool = false,

    /// The effort levels that exist. Empty means that none is sent.
    efforts: Option<Vec<Effort>> = None,
    /// The model's own name for the effort, in a Converse request to any model but Claude.
    effort_member: Option<String> = None,
    /// The thinking modes that exist, of `adaptive`, `budget`, `between_tools` and `off`. Empty means that effort alone decides.
    thinking_modes: Option<Vec<ReasoningMode>> = None,
    /// The model reasons unless it is told not to.
    thinks_by_default: bool = false,
    /// The largest thinking budget in a Gemini request.
    max_thinking_budget: Option<u64> = None,
    /// The highest effort at which thinking can be reduced or turned off.
    max_effort_without_thinking: Option<Effort> = None,
    /// The reply can be asked to show its reasoning.
    visible_reasoning: bool = true,
    /// The model may open its text with reasoning between `<think>` tags, which is then read as reasoning.
    think_tags: bool = false,
    /// The earlier reasoning to send: `own`, `signed`, `none`, or `required` for any text and else a space.
    reasoning_history: ReasoningHistory = ReasoningHistory::Own,
    /// The member of a Chat message that holds reasoning text, if not the one that it came in.
    reasoning_member: Option<String> = None,
    /// The signature to put on a turn's first call if it has none. Empty means that none is put there.
    placeholder_signature: Option<String> = None,
    /// Signed reasoning is bound to all that came before it, and is best dropped on a mismatch.
    prefix_binding: bool = false,
    /// A Responses request can ask for its reasoning in encrypted form.
    encrypted_reasoning: bool = true,

    /// When sampling can be set: `always`, `unless_thinking` or `never`.
    sampling: Allowed = Allowed::Always,
    /// `temperature` and `top_p` can both be set. Otherwise `top_p` gives way.
    temperature_with_top_p: bool = true,
    /// The lowest temperature.
    min_temperature: Option<f64> = None,
    /// The highest temperature.
    max_temperature: Option<f64> = None,
    /// `top_k` exists.
    top_k: bool = true,
    /// The most stop sequences. The gateway watches for any others itself.
    max_stop_sequences: Option<usize> = None,
    /// The output limit to send if the caller gives none.
    default_max_tokens: Option<u64> = None,
    /// The lowest output limit.
    min_output_tokens: Option<u64> = None,
    /// The highest output limit.
    max_output_tokens: Option<u64> = None,
    /// The member of a Chat request that holds the output limit, if not the one that it came in.
    max_tokens_member: Option<String> = None,
    /// A request can just warm the cache.
    prewarm: bool = true,
    /// The answer can be held to a JSON Schema.
    json_schema: bool = true,
    /// Where it cannot, the model is asked to follow even a strict schema. Otherwise the request is refused.
    ask_for_schema: bool = false,
    /// The answer can be held to JSON of any shape.
    json_object: bool = true,
    /// The answer's verbosity can be set.
    verbosity: bool = true,

    /// The most cache markers.
    max_cache_markers: Option<usize> = None,
    /// Tools and tool calls can carry cache markers.
    cache_markers_on_tools: bool = true,
    /// The request as a whole can carry a cache marker. Otherwise that goes on its last block.
    request_cache_marker: bool = true,
    /// Members to leave out of cache markers, where `max_cache_markers` is set.
    omit_cache_marker_members: Vec<String> = Vec::new(),
    /// Nothing is cached unless the request asks, so a translated one does.
    cache_on_request: bool = false,
    /// Requests take a cache key.
    cache_key: bool = true,
    /// Requests can name the end user.
    end_user: bool = true,
    /// That name can be an email address. Otherwise its hash is sent.
    end_user_address: bool = true,
    /// Requests can choose a service tier.
    service_tier: bool = true,
    /// A Chat stream can be asked for its usage.
    stream_usage: bool = true,
    /// Gemini counts instructions and tools inside a `generateContentRequest`, and not beside the contents.
    nested_count: bool = true,
    /// Top-level members that are never sent.
    omit: Vec<String> = Vec::new(),
    /// The only betas that a Messages request may ask for. Those in `extra_headers` are always sent.
    betas: Option<Vec<String>> = None,
    /// The name to send for a beta, where `betas` is set and lists that name.
    renamed_betas: BTreeMap<String, String> = BTreeMap::new(),
    /// The header that takes the bare API key, in place of the format's own.
    key_header: Option<String> = None,
}

impl Rules {
    /// The rules of a server that accepts whatever its format can say.
    pub(crate) fn anything() -> &'static Self {
        static ANYTHING: LazyLock<Rules> = LazyLock::new(Rules::default);
        &ANYTHING
    }

    /// Whether a codec may write the same request differently under these rules.
    pub(crate) fn has_own_spelling(&self) -> bool {
        self.string_content
            || self.document_url_parts
            || !self.encrypted_reasoning
            || self.reasoning_member.is_some()
            || self.max_tokens_member.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LateInstructions {
    Anywhere,
    AfterUser,
    Nowhere,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FinalAssistant {
    Finished,
    Continued,
    ContinuedUnlessThinking,
    Refused,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PrefillSwitch {
    None,
    Prefix,
    ContinueFinalMessage,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Documents {
    Any,
    Pdf,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Strictness {
    Any,
    Openai,
    Anthropic,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Allowed {
    Always,
    UnlessThinking,
    UnlessBudget,
    Never,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ReasoningHistory {
    Own,
    Signed,
    None,
    Required,
}
