//! Fits single blocks: text, attachments, arguments and the contents of tool results.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use switchyard_protocol::json::Writer;
use switchyard_protocol::{
    Block, BlockKind, CallKind, LlmError, LlmRequest, Media, MediaSource, Text, ToolCall,
    ToolResult,
};

use super::{Adapter, are_plain, block_lists, framed};
use crate::formats::PDF;
use crate::profile::Documents;

const ERROR_PREFIX: &str = "The tool reported an error.";

impl Adapter<'_> {
    pub(super) fn fit_content(&mut self, request: &mut LlmRequest) -> Result<(), LlmError> {
        if !self.rules.billing_line
            && let Some(opening) = &mut request.instruction
        {
            opening.content.retain(|block| !is_only_billing_line(block));
        }
        for message in request.messages.iter_mut().filter(|_| !self.rules.speaker_names) {
            if let Some(name) = message.name.take() {
                match message
                    .content
                    .iter_mut()
                    .find(|block| block.as_text().is_some())
                    .map(|block| &mut block.kind)
                {
                    Some(BlockKind::Text(text)) => *text = Text::join([&name, text], ": "),
                    _ => message.content.insert(0, Block::text(framed("", &name, ":"))),
                }
                self.emulated("speaker_name");
            }
        }
        let parses_arguments = self.translating && self.rules.object_schemas;
        let has_calls =
            |blocks: &[Block]| blocks.iter().any(|block| block.as_tool_call().is_some());
        block_lists(request)
            .filter(|blocks| !are_plain(blocks) || (parses_arguments && has_calls(blocks)))
            .try_for_each(|blocks| self.fit_blocks(blocks))?;
        request
            .instruction
            .take_if(|opening| opening.content.is_empty() && opening.extensions.is_none());
        Ok(())
    }

    fn fit_blocks(&mut self, blocks: &mut Vec<Block>) -> Result<(), LlmError> {
        for block in blocks.iter_mut() {
            match &mut block.kind {
                BlockKind::Refusal(text) if self.translating => {
                    block.kind = BlockKind::Text(text.clone())
                }
                BlockKind::Image(image) => self.fit_image(image)?,
                BlockKind::Document(document) => {
                    if let Some(text) = self.fit_document(document)? {
                        block.kind = BlockKind::Text(text);
                    }
                }
                BlockKind::Audio(_) if !self.rules.audio => {
                    return Err(self.refuse("input_audio", "cannot hear audio"));
                }
                BlockKind::Audio(audio) => {
                    self.check_source(audio, "input_audio", !self.translating)?;
                    if self.translating && audio.media_type.is_none() {
                        audio.media_type = audio_type(&audio.source).map(Text::from);
                    }
                }
                BlockKind::ToolCall(call) if self.translating => self.fit_arguments(call),
                BlockKind::ToolResult(result) => self.fit_result(result)?,
                _ => {}
            }
        }
        if !self.rules.blank_text {
            blocks.retain(|block| !block.as_text().is_some_and(Text::is_blank));
        } else if self.translating {
            blocks.retain(|block| !block.as_text().is_some_and(Text::is_empty));
        }
        Ok(())
    }

    fn fit_arguments(&mut self, call: &mut ToolCall) {
        if call.kind != CallKind::Function {
            return;
        }
        if call.arguments.is_absent() {
            call.arguments = Writer::object(2, |_| {}).into();
        } else if self.rules.object_schemas {
            call.arguments = call
                .arguments
                .to_object()
                .unwrap_or_else(|| {
                    self.repaired("tool_arguments");
                    Writer::object(0, |out| out.member("_raw", call.arguments.to_text()))
                })
                .into();
        }
    }

    fn fit_result(&mut self, result: &mut ToolResult) -> Result<(), LlmError> {
        self.fit_blocks(&mut result.content)?;
        // A provider that has the flag still refuses an error with nothing in it.
        if result.is_error
            && (!self.rules.error_flag || (self.translating && result.content.is_empty()))
        {
            result.is_error = self.rules.error_flag;
            result.content.insert(0, Block::text(ERROR_PREFIX));
            self.emulated("tool_error");
        }
        Ok(())
    }

    fn fit_image(&mut self, image: &mut Media) -> Result<(), LlmError> {
        if !self.rules.images {
            return Err(self.refuse("image", "cannot see images"));
        }
        self.check_source(image, "image_url", self.rules.image_urls)?;
        let types = &self.rules.image_types;
        if let Some(given) = image.media_type.as_mut().filter(|_| !types.is_empty()) {
            let meant = essence(given).replace("image/jpg", "image/jpeg");
            if !types.contains(&meant) {
                return Err(self.refuse(meant, &format!("sees only {}", types.join(", "))));
            }
            *given = meant.into();
        }
        if self.translating {
            image.detail.take_if(|detail| *detail == "auto");
        }
        self.drop_unless(self.rules.image_detail, &mut image.detail, "image_detail");
        Ok(())
    }

    /// Returns the text to send instead, for a text file that the target cannot take as a file.
    fn fit_document(&mut self, document: &mut Media) -> Result<Option<Text>, LlmError> {
        self.check_source(document, "file_url", self.rules.document_urls)?;
        if !self.translating && self.rules.documents == Documents::Any {
            return Ok(None);
        }
        let media_type = document.media_type.as_ref().map(essence);
        let is_pdf = media_type.as_deref().map_or_else(|| may_be_pdf(document), |it| it == PDF);
        let may_be_text = media_type.as_deref().map_or(!is_pdf, is_textual);
        let text = may_be_text.then(|| as_text(document)).flatten();
        match self.rules.documents {
            _ if text.is_some() => self.emulated("text_document"),
            Documents::Any => {}
            Documents::Pdf if is_pdf => {}
            Documents::Pdf => return Err(self.refuse("file_data", "reads only PDF and text files")),
            Documents::None => return Err(self.refuse("file", "reads no files")),
        }
        Ok(text)
    }

    fn check_source(
        &self,
        media: &Media,
        url_field: &str,
        takes_urls: bool,
    ) -> Result<(), LlmError> {
        match media.source {
            MediaSource::FileId(_) if self.translating && self.source.is_some() => {
                Err(self.refuse("file_id", "cannot read a file that was uploaded elsewhere"))
            }
            MediaSource::Url(_) if !takes_urls => {
                Err(self.refuse(url_field, "takes this only inline, and not by URL"))
            }
            _ => Ok(()),
        }
    }
}

/// A caller may have joined its own instructions to the line, and those must stay.
fn is_only_billing_line(block: &Block) -> bool {
    block.is_billing_line()
        && block.as_text().is_some_and(|text| !text.to_str().trim().contains('\n'))
}

/// The type of inline audio that came without one, by its first bytes.
fn audio_type(source: &MediaSource) -> Option<&'static str> {
    let MediaSource::Base64(data) = source else { return None };
    let marks = [("UklG", "audio/wav"), ("T2dn", "audio/ogg"), ("Zkxh", "audio/flac")];
    let marked = marks.into_iter().find(|(mark, _)| data.starts_with(mark));
    Some(marked.map_or("audio/mpeg", |(_, media_type)| media_type))
}

/// A media type without its parameters.
fn essence(media_type: &Text) -> String {
    media_type.to_str().split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

/// Without a media type, only the ending of a name says that a file is something else.
fn may_be_pdf(document: &Media) -> bool {
    let name = document.name.as_ref().map(Text::to_str).unwrap_or_default();
    name.rsplit_once('.').is_none_or(|(_, ending)| ending.eq_ignore_ascii_case("pdf"))
        || !matches!(&document.source, MediaSource::Base64(data) if !data.starts_with("JVBER"))
}

fn is_textual(media_type: &str) -> bool {
    media_type.starts_with("text/")
        || ["json", "xml", "yaml"].iter().any(|syntax| media_type.ends_with(syntax))
}

fn as_text(document: &Media) -> Option<Text> {
    let MediaSource::Base64(data) = &document.source else { return None };
    let contents =
        String::from_utf8(BASE64_STANDARD.decode(data.to_str().as_bytes()).ok()?).ok()?;
    Some(crate::formats::titled(document.name.as_ref(), &contents.into()))
}
