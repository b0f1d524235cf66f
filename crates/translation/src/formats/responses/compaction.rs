//! How Responses asks for a shorter conversation, and carries the summary that stands for it.
//!
//! A summary that a model wrote for this gateway travels where a provider keeps its encrypted one:
//! as `swyc1.` and then JSON in unpadded base64url. It is neither secret nor trusted, since all
//! that it can become is text from the user.

use serde::{Deserialize, Serialize};
use switchyard_protocol::json::{JsonError, Node, Writer};
use switchyard_protocol::{AggLlmResponse, Block, BlockKind, LlmRequest, Message, Opaque, Text};

use super::{FORMAT, REPLY_ID_PREFIX, USAGE, write_request};
use crate::Rules;
use crate::format_traits::Compacting;
use crate::formats::text_for_every_format;
use crate::wrapper::Wrapper;

pub(super) const TRIGGER: &str = "compaction_trigger";
/// The documented type of the item, and then two more that Codex sends.
const ITEMS: &[&str] = &["compaction", "compaction_summary", "context_compaction"];
const CONTENTS: &str = "encrypted_content";
const REPLY: &str = "response.compaction";

const WRAPPER: Wrapper = Wrapper { mark: "swyc" };
const INTRODUCTION: &str = "The earlier turns of this conversation were replaced by the summary \
    below, to save room. What it reports has already happened, so go on from where it ends.";

pub(super) const COMPACTING: Compacting =
    Compacting { trigger: TRIGGER, items: ITEMS, is_reply, seal, open: reopen, write_reply };

#[derive(Serialize, Deserialize)]
struct Wrapped {
    summary: Text,
}

/// The summary in `item`, if it is a compaction that this gateway made.
pub(super) fn open(name: &str, item: Node<'_>) -> Result<Option<Block>, JsonError> {
    let Some(contents) = ITEMS.contains(&name).then(|| item.peek(CONTENTS)).flatten() else {
        return Ok(None);
    };
    let Some(sealed) = contents.to::<Text>().filter(|it| WRAPPER.is_kind_of(it)) else {
        return Ok(None);
    };
    let Wrapped { summary } = WRAPPER.open(&sealed).ok_or_else(|| {
        contents.error(
            "is a summary that is damaged, or that a later version of this gateway wrote; \
             update the gateway, or send the earlier turns in its place",
        )
    })?;
    let parts = [INTRODUCTION.into(), "<summary>".into(), summary, "</summary>".into()];
    Ok(Some(text_for_every_format(ITEMS[0], Text::join(&parts, "\n"))))
}

fn seal(reply_id: &str, summary: Text) -> Block {
    let sealed = WRAPPER.seal(&Wrapped { summary });
    let item = Writer::object(sealed.escaped().len() + 128, |out| {
        out.member("id", format!("cmp_{}", reply_id.trim_start_matches(REPLY_ID_PREFIX)));
        out.member("type", ITEMS[0]);
        out.member(CONTENTS, &sealed);
    });
    Opaque::new(FORMAT.clone(), ITEMS[0].into(), item, None).into()
}

fn reopen(sealed: &Block) -> Option<Block> {
    let BlockKind::Opaque(item) = &sealed.kind else { return None };
    open(ITEMS[0], item.raw().document().ok()?.root()).ok()?
}

/// Some servers answer a path that they do not have with 200, and an error or an ordinary reply.
fn is_reply(body: Node<'_>) -> bool {
    let is_item = |item: Node<'_>| {
        item.peek("type").is_some_and(|kind| ITEMS.iter().any(|name| kind.is(name)))
    };
    let is_ordinary = body.peek("object").is_some_and(|object| object.is("response"));
    body.find_list("output").any(is_item) || !(is_ordinary || body.peek("error").is_some())
}

fn write_reply(reply: &AggLlmResponse, kept: Vec<Message>, out: &mut Writer<'_>) {
    let id = reply.id.as_deref().unwrap_or_default();
    out.member("id", id);
    out.member("object", REPLY);
    out.member("created_at", reply.created);
    // The caller sends the output back as input, so it is written as input is.
    let kept = LlmRequest { messages: kept, ..LlmRequest::default() };
    let kept = Writer::object(1024, |out| write_request::request(&kept, Rules::anything(), out));
    out.array_member("output", |out| {
        if let Ok(kept) = kept.document() {
            for (place, item) in kept.root().find_list("input").enumerate() {
                out.object_item(|out| write_kept(item, id, place, out));
            }
        }
        for block in &reply.content {
            if let BlockKind::Opaque(item) = &block.kind {
                out.item(item.raw());
            }
        }
    });
    USAGE.write(&reply.usage.unwrap_or_default(), out);
}

/// A message in a reply has an id, a status and a list of parts, which one in a request may lack.
fn write_kept(item: Node<'_>, reply_id: &str, place: usize, out: &mut Writer<'_>) {
    for (name, value) in item.members() {
        match value.to::<Text>().filter(|_| name.is("content")) {
            Some(text) => out.array_member("content", |out| {
                out.object_item(|out| {
                    out.member("type", "input_text");
                    out.member("text", text);
                })
            }),
            None => out.entry(name.raw(), value.raw()),
        }
    }
    if item.peek("type").is_some_and(|kind| kind.is("message")) {
        let lacks = |name: &str| !item.members().any(|(given, _)| given.is(name));
        let id = format!("msg_{}_{place}", reply_id.trim_start_matches(REPLY_ID_PREFIX));
        out.optional("id", lacks("id").then_some(id));
        out.optional("status", lacks("status").then_some("completed"));
    }
}
