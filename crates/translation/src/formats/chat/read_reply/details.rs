//! Joins the fragments in which OpenRouter streams each entry of `reasoning_details`.

use switchyard_protocol::json::{Node, TextBuilder, Writer};
use switchyard_protocol::{Fold, RawJson, Text};

/// The entries since they were last taken.
#[derive(Default)]
pub(super) struct Details {
    entries: Vec<Detail>,
    bytes: usize,
}

#[derive(Default)]
struct Detail {
    members: Vec<(Text, RawJson)>,
    text: Option<(&'static str, TextBuilder)>,
}

impl Details {
    const MAX_MEMBERS: usize = 32;

    /// Returns the fragment's readable text.
    pub(super) fn add(&mut self, fragment: Node<'_>) -> Option<Text> {
        let text_member = ["text", "summary"]
            .into_iter()
            .find_map(|name| Some((name, fragment.find::<Text>(name)?)));
        self.bytes += size_of::<Detail>() + fragment.span().len();
        if self.bytes < Fold::MAX_BYTES {
            let continues = |last: &Detail| {
                let agrees = |name| {
                    last.get(name).map(RawJson::as_bytes)
                        == fragment.peek(name).map(Node::raw).as_ref().map(RawJson::as_bytes)
                };
                fragment.peek("data").is_none()
                    && last.get("signature").is_none()
                    && agrees("type")
                    && agrees("index")
            };
            if !self.entries.last().is_some_and(continues) {
                self.entries.push(Detail::default());
            }
            self.entries.last_mut()?.extend(fragment, text_member.as_ref());
        }
        text_member.map(|(_, text)| text).filter(|text| !text.is_empty())
    }

    pub(super) fn take(&mut self) -> Option<RawJson> {
        let entries = self.entries.drain(..).map(|Detail { members, text }| {
            Writer::object(0, |out| {
                members.iter().for_each(|(name, value)| out.entry(name, value));
                text.into_iter().for_each(|(name, mut text)| out.member(name, text.finish()));
            })
        });
        Some(entries.collect::<Vec<_>>())
            .filter(|entries| !entries.is_empty())
            .map(|entries| Writer::value(&entries[..]))
    }
}

impl Detail {
    fn get(&self, name: &str) -> Option<&RawJson> {
        self.members.iter().find(|(known, _)| *known == name).map(|(_, value)| value)
    }

    fn extend(&mut self, fragment: Node<'_>, text_member: Option<&(&'static str, Text)>) {
        if let Some((name, text)) = text_member {
            self.text.get_or_insert_with(|| (name, TextBuilder::default())).1.push(text);
        }
        for (name, value) in fragment.members().take(Details::MAX_MEMBERS) {
            let (name, value) = (name.to::<Text>().unwrap_or_default(), value.raw());
            let is_news = !matches!(value.as_bytes(), b"null" | b"\"\"")
                && text_member.is_none_or(|(text, _)| name != *text);
            if is_news
                && self.members.len() < Details::MAX_MEMBERS
                && self.get(&name.to_str()).is_none()
            {
                self.members.push((name.detached(), value.detached()));
            }
        }
    }
}
