//! Writes a Chat request.

use std::cell::LazyCell;

use switchyard_protocol::json::Writer;
use switchyard_protocol::{
    Block, BlockKind, CallKind, LlmRequest, Media, MediaSource, Message, RawJson, ReasoningMode,
    Role, Text, Tool, ToolCall, ToolChoice, ToolKind,
};

use super::{DETAILS, FORMAT, LEGACY, MAX_TOKENS, REASONING, WEB_SEARCH};
use crate::Rules;
use crate::formats::{ITEM, LIST, OTHER_SPELLING, Unknown, openai, own_signature, plain_text};
use crate::profile::PrefillSwitch;

pub(super) fn request(request: &LlmRequest, rules: &Rules, out: &mut Writer<'_>) {
    let unknown = Unknown::of(&request.extensions, &FORMAT);
    let style = Style { rules, is_legacy: unknown.is_spelled(LEGACY) };
    out.optional("model", request.model.as_ref());
    out.array_member("messages", |out| {
        if let Some(opening) = &request.instruction {
            let unknown = Unknown::of(&opening.extensions, &FORMAT);
            out.object_item(|out| {
                out.member("role", openai::role_name(opening.role));
                style.content(opening.content.iter(), unknown, "\n\n", out);
                unknown.write(out);
            });
        }
        request.messages.iter().for_each(|message| style.message(message, out));
    });
    style.tools(request, out);
    settings(request, rules, unknown, out);

    let continues = rules.prefill_switch == PrefillSwitch::ContinueFinalMessage
        && request.messages.last().is_some_and(|last| last.prefill);
    if continues && unknown.get("continue_final_message").is_none() {
        out.member("continue_final_message", true);
        out.member("add_generation_prompt", false);
    }
    let replaced = [
        ("tool_choice", request.tool_choice.is_some()),
        ("response_format", request.output.format.is_some()),
        ("service_tier", request.service.tier.is_some()),
        ("thinking", request.reasoning.mode == Some(ReasoningMode::Off)),
        (
            "top_k",
            request.sampling_params.as_ref().is_some_and(|sampling| sampling.top_k.is_some()),
        ),
    ];
    unknown.write_except_replaced(replaced, out);
}

fn settings(request: &LlmRequest, rules: &Rules, unknown: Unknown<'_>, out: &mut Writer<'_>) {
    if let Some(limit) = request.output.max_tokens {
        let as_it_came = MAX_TOKENS.into_iter().find(|name| unknown.is_spelled(name));
        let member = rules.max_tokens_member.as_deref().or(as_it_came).unwrap_or(MAX_TOKENS[1]);
        if unknown.get(member).is_none() {
            out.entry(member, limit);
        }
    }
    if let Some(sampling) = &request.sampling_params {
        out.optional("temperature", sampling.temperature);
        out.optional("top_p", sampling.top_p);
        out.optional("top_k", sampling.top_k);
    }
    out.optional("stop", Some(&request.output.stop[..]).filter(|stop| !stop.is_empty()));
    super::reasoning::write(&request.reasoning, rules, unknown, out);
    if let Some(format) = &request.output.format {
        let unknown = Unknown::of(&format.extensions, &FORMAT);
        out.object_member("response_format", |out| {
            out.member("type", if format.schema.is_some() { "json_schema" } else { "json_object" });
            if format.schema.is_some() {
                out.object_member("json_schema", |out| {
                    openai::write_schema(format, out);
                    unknown.write_within("json_schema", out);
                });
            }
            unknown.write(out);
        });
    }
    out.optional("verbosity", request.output.verbosity.as_ref());
    out.optional("store", request.service.store);
    openai::write_service(&request.service, rules, unknown, out);
    if request.stream {
        out.member("stream", true);
        out.object_member_if_filled("stream_options", |out| {
            out.optional("include_usage", rules.stream_usage.then_some(true));
            unknown.write_within("stream_options", out);
        });
    }
}

/// How this server, and this caller, spell things.
#[derive(Clone, Copy)]
struct Style<'a> {
    rules: &'a Rules,
    is_legacy: bool,
}

impl Style<'_> {
    fn message(self, message: &Message, out: &mut Writer<'_>) {
        let unknown = Unknown::of(&message.extensions, &FORMAT);
        let mut says_more = message.content.is_empty();
        for block in &message.content {
            match &block.kind {
                BlockKind::ToolResult(result) => out.object_item(|out| {
                    out.member("role", if self.is_legacy { "function" } else { "tool" });
                    out.optional("tool_call_id", (!self.is_legacy).then_some(&result.call_id));
                    let unknown = if message.role == Role::Tool { unknown } else { Unknown(None) };
                    self.content(result.content.iter(), unknown, "\n", out);
                    unknown.write(out);
                }),
                BlockKind::Opaque(whole) if is_whole_message(block) => out.item(whole.raw()),
                _ => says_more = true,
            }
        }
        if says_more {
            out.object_item(|out| {
                out.member("role", openai::role_name(message.role));
                out.optional("name", message.name.as_ref());
                self.turn(
                    message,
                    if message.role == Role::Tool { Unknown(None) } else { unknown },
                    out,
                );
            });
        }
    }

    fn turn(self, message: &Message, unknown: Unknown<'_>, out: &mut Writer<'_>) {
        let is_part = |block: &&Block| {
            !matches!(
                block.kind,
                BlockKind::ToolResult(_) | BlockKind::ToolCall(_) | BlockKind::Reasoning(_)
            ) && !is_whole_message(block)
        };
        let parts = message.content.iter().filter(is_part);
        let calls =
            || message.content.iter().filter_map(|block| Some((block, block.as_tool_call()?)));
        match calls().next() {
            Some(_) if parts.clone().next().is_none() => out.member("content", ()),
            _ => self.content(parts, unknown, "\n\n", out),
        }
        write_reasoning(&message.content, self.rules.reasoning_member.as_deref(), out);
        match calls().next() {
            Some((_, call)) if self.is_legacy => out.object_member("function_call", |out| {
                write_function(call, out);
                unknown.write_within("function_call", out);
            }),
            Some(_) => out.array_member("tool_calls", |out| {
                calls()
                    .for_each(|(block, call)| out.object_item(|out| write_call(block, call, out)))
            }),
            None => {}
        }
        if message.prefill
            && self.rules.prefill_switch == PrefillSwitch::Prefix
            && unknown.get("prefix").is_none()
        {
            out.member("prefix", true);
        }
        unknown.write(out);
    }

    fn content<'a>(
        self,
        parts: impl Iterator<Item = &'a Block> + Clone,
        unknown: Unknown<'_>,
        separator: &str,
        out: &mut Writer<'_>,
    ) {
        let is_all_text = parts.clone().all(|part| plain_text(part).is_some());
        let is_one_string = parts.clone().nth(1).is_none() && !unknown.is_spelled(LIST);
        if is_all_text && (is_one_string || self.rules.string_content) {
            out.member("content", Text::join(parts.filter_map(plain_text), separator));
        } else {
            out.array_member("content", |out| {
                parts.for_each(|part| write_part(part, self.rules, out))
            });
        }
    }

    fn tools(self, request: &LlmRequest, out: &mut Writer<'_>) {
        let listed = || request.tools.iter().filter(|tool| tool.kind != ToolKind::WebSearch);
        if listed().next().is_some() {
            out.array_member(if self.is_legacy { LEGACY } else { "tools" }, |out| {
                listed().for_each(|tool| out.object_item(|out| self.tool(tool, out)));
            });
        }
        if let Some(search) = request.tools.iter().find(|tool| tool.kind == ToolKind::WebSearch) {
            out.object_member(WEB_SEARCH, |out| {
                if let Some(location) =
                    search.web_search.as_ref().and_then(|limits| limits.location.as_ref())
                {
                    out.object_member("user_location", |out| {
                        out.member("type", "approximate");
                        out.member("approximate", location);
                    });
                }
                Unknown::of(&search.extensions, &FORMAT).write(out);
            });
        }
        if listed().next().is_some() || request.tools.is_empty() {
            if let Some(choice) = &request.tool_choice {
                self.tool_choice(choice, &request.tools, out);
            }
            let stated = request.parallel_tool_calls.filter(|_| !self.is_legacy);
            out.optional("parallel_tool_calls", stated);
        }
    }

    fn tool(self, tool: &Tool, out: &mut Writer<'_>) {
        let unknown = Unknown::of(&tool.extensions, &FORMAT);
        if self.is_legacy {
            openai::write_tool_definition(tool, out);
        } else if tool.kind != ToolKind::Hosted {
            let kind = kind_name(tool.kind == ToolKind::Freeform);
            out.member("type", kind);
            out.object_member(kind, |out| {
                openai::write_tool_definition(tool, out);
                if let Some(grammar) = &tool.grammar {
                    out.object_member("format", |out| {
                        out.member("type", "grammar");
                        out.object_member("grammar", |out| openai::write_grammar(grammar, out));
                    });
                }
                unknown.write_within(kind, out);
            });
        }
        unknown.write(out);
    }

    fn tool_choice(self, choice: &ToolChoice, tools: &[Tool], out: &mut Writer<'_>) {
        let member = if self.is_legacy { "function_call" } else { "tool_choice" };
        let freeform: LazyCell<foldhash::HashSet<&Text>, _> = LazyCell::new(|| {
            let freeform = tools.iter().filter(|tool| tool.kind == ToolKind::Freeform);
            freeform.map(|tool| &tool.name).collect()
        });
        let named = |name: &Text, out: &mut Writer<'_>| {
            let kind = kind_name(freeform.contains(name));
            out.member("type", kind);
            out.object_member(kind, |out| out.member("name", name));
        };
        if choice.name.is_none() && choice.allowed.is_empty() {
            return out.member(member, openai::tool_mode_name(choice.mode));
        }
        out.object_member(member, |out| {
            match &choice.name {
                Some(name) if self.is_legacy => out.member("name", name),
                Some(name) => named(name, out),
                None => {
                    out.member("type", "allowed_tools");
                    out.object_member("allowed_tools", |out| {
                        out.member("mode", openai::tool_mode_name(choice.mode));
                        out.array_member("tools", |out| {
                            choice
                                .allowed
                                .iter()
                                .for_each(|name| out.object_item(|out| named(name, out)))
                        });
                    });
                }
            }
            Unknown::of(&choice.extensions, &FORMAT).write(out);
        });
    }
}

fn is_whole_message(block: &Block) -> bool {
    Unknown::of(&block.extensions, &FORMAT).is_spelled(ITEM)
}

pub(super) fn kind_name(is_freeform: bool) -> &'static str {
    if is_freeform { "custom" } else { "function" }
}

/// Writes a turn's reasoning text, and one list with a server's own details and our envelopes.
pub(super) fn write_reasoning(blocks: &[Block], member: Option<&str>, out: &mut Writer<'_>) {
    let reasoning = || blocks.iter().filter(|block| block.as_reasoning().is_some());
    let Some(first) = reasoning().next() else { return };
    let as_it_came =
        REASONING[usize::from(Unknown::of(&first.extensions, &FORMAT).is_spelled(REASONING[1]))];
    let text =
        Text::join(reasoning().filter_map(Block::as_reasoning).filter(|text| !text.is_empty()), "");
    let details: Vec<RawJson> = reasoning().flat_map(details).collect();
    if !text.is_empty() || details.is_empty() {
        out.entry(member.unwrap_or(as_it_came), text);
    }
    write_details(&details, out);
}

/// The entries of `reasoning_details` that stand for a reasoning block.
pub(super) fn details(block: &Block) -> Vec<RawJson> {
    let own = Unknown::of(&block.extensions, &FORMAT)
        .get(DETAILS)
        .and_then(|details| details.document().ok());
    let mut details: Vec<_> =
        own.iter().flat_map(|own| own.root().items()).map(|detail| detail.raw()).collect();
    details.extend(own_signature(block, &FORMAT).map(|envelope| {
        Writer::object(0, |out| {
            out.member("type", "reasoning.encrypted");
            out.member("data", &envelope.value);
            out.member("format", "switchyard");
        })
    }));
    details
}

/// Numbers the entries that have no number, since OpenAI's SDK refuses a list without.
pub(super) fn write_details(details: &[RawJson], out: &mut Writer<'_>) {
    if !details.is_empty() {
        out.array_member(DETAILS, |out| {
            for (index, detail) in
                details.iter().filter_map(|detail| detail.document().ok()).enumerate()
            {
                out.object_item(|out| {
                    detail
                        .root()
                        .members()
                        .for_each(|(name, value)| out.entry(name.raw(), value.raw()));
                    out.optional("index", detail.root().peek("index").is_none().then_some(index));
                });
            }
        });
    }
}

pub(super) fn write_call(block: &Block, call: &ToolCall, out: &mut Writer<'_>) {
    let unknown = Unknown::of(&block.extensions, &FORMAT);
    let kind = kind_name(call.kind == CallKind::Freeform);
    out.member("id", &call.id);
    out.member("type", kind);
    out.object_member(kind, |out| {
        write_function(call, out);
        unknown.write_within(kind, out);
    });
    if let (Some(signature), None) = (own_signature(block, &FORMAT), unknown.get("extra_content")) {
        out.object_member("extra_content", |out| {
            out.object_member("google", |out| out.member("thought_signature", &signature.value))
        });
    }
    unknown.write(out);
}

pub(super) fn write_function(call: &ToolCall, out: &mut Writer<'_>) {
    out.member("name", &call.name);
    out.member(arguments_name(call.kind), call.arguments.to_text());
}

pub(super) fn arguments_name(kind: CallKind) -> &'static str {
    if kind == CallKind::Freeform { "input" } else { "arguments" }
}

fn write_part(block: &Block, rules: &Rules, out: &mut Writer<'_>) {
    let unknown = Unknown::of(&block.extensions, &FORMAT);
    let mut part = |kind: &'static str, contents: &dyn Fn(&mut Writer<'_>)| {
        out.object_item(|out| {
            out.member("type", kind);
            match &block.kind {
                BlockKind::Text(text) | BlockKind::Refusal(text) => out.member(kind, text),
                _ => out.object_member(kind, |out| {
                    contents(out);
                    unknown.write_within(kind, out);
                }),
            }
            openai::write_part_details(block, &FORMAT, out);
        });
    };
    match &block.kind {
        BlockKind::Text(_) => part("text", &|_| {}),
        BlockKind::Refusal(_) => part("refusal", &|_| {}),
        BlockKind::Image(image) => part("image_url", &|out| write_image(image, out)),
        BlockKind::Document(file)
            if rules.other_spellings && unknown.is_spelled(OTHER_SPELLING) =>
        {
            part("image_url", &|out| write_image(file, out))
        }
        BlockKind::Document(file)
            if rules.document_url_parts && !matches!(file.source, MediaSource::FileId(_)) =>
        {
            out.object_item(|out| {
                out.member("type", "document_url");
                out.member("document_url", openai::url(file));
                out.optional("document_name", file.name.as_ref());
            })
        }
        BlockKind::Document(file) => {
            part("file", &|out| openai::write_file(file, "file_data", out))
        }
        BlockKind::Audio(audio) if audio.media_type.is_none() => out.object_item(|out| {
            out.member("type", "input_audio");
            out.member("input_audio", openai::url(audio));
            openai::write_part_details(block, &FORMAT, out);
        }),
        BlockKind::Audio(audio) => part("input_audio", &|out| write_audio(audio, out)),
        BlockKind::Opaque(opaque) => out.item(opaque.raw()),
        _ => {}
    }
}

fn write_image(image: &Media, out: &mut Writer<'_>) {
    out.member("url", openai::url(image));
    out.optional("detail", image.detail.as_ref());
}

fn write_audio(audio: &Media, out: &mut Writer<'_>) {
    match &audio.source {
        MediaSource::Base64(data) => out.member("data", data),
        _ => out.member("data", openai::url(audio)),
    }
    let format = audio
        .media_type
        .as_ref()
        .map(|media_type| media_type.to_str().replace("audio/", "").replace("mpeg", "mp3"));
    out.optional("format", format.map(|format| format.replace("x-wav", "wav")));
}
