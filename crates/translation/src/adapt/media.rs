//! Fits images, files and recordings, or puts a note in place of one that the model cannot read.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use switchyard_protocol::{BlockKind, LlmError, Media, MediaSource, Text};

use super::Adapter;
use crate::Action;
use crate::formats::media::{PDF, essence, name_ending, starts_as_pdf};
use crate::profile::Documents;

/// How each type's first bytes start in Base64.
const IMAGE_MARKS: [(&str, &str); 4] = [
    ("iVBORw0KGg", "image/png"),
    ("/9j/", "image/jpeg"),
    ("R0lGOD", "image/gif"),
    ("UklGR", "image/webp"),
];
const AUDIO_MARKS: [(&str, &str); 3] =
    [("UklG", "audio/wav"), ("T2dn", "audio/ogg"), ("Zkxh", "audio/flac")];

impl Adapter<'_> {
    /// Leaves a block of any other kind as it is.
    pub(super) fn fit_media(&mut self, block: &mut BlockKind) -> Result<(), LlmError> {
        let (outcome, feature, subject) = match block {
            BlockKind::Image(image) => (self.fit_image(image).map(|()| None), "image", "An image"),
            BlockKind::Document(document) => (self.fit_document(document), "document", "A file"),
            BlockKind::Audio(audio) => {
                (self.fit_audio(audio).map(|()| None), "audio", "A recording")
            }
            _ => return Ok(()),
        };
        match outcome {
            Ok(None) => {}
            Ok(Some(text)) => *block = BlockKind::Text(text),
            Err(_) if self.rules.media_notes && !self.target.defers_media_notes => {
                self.note(Action::Dropped, feature, None);
                let note = format!(
                    "[{subject} was left out here, because you cannot read it. Tell the user if you need it.]"
                );
                *block = BlockKind::Text(note.into());
            }
            Err(refusal) => return Err(refusal),
        }
        Ok(())
    }

    fn fit_image(&mut self, image: &mut Media) -> Result<(), LlmError> {
        if !self.rules.images {
            return Err(self.refuse("image", "cannot see images"));
        }
        self.check_source(image, "image_url", self.rules.image_urls)?;
        let types = &self.rules.image_types;
        if !types.is_empty()
            && let Some(given) = &mut image.media_type
        {
            let labelled = essence(given).replace("image/jpg", "image/jpeg");
            // Callers often label every image alike, and Anthropic checks the label.
            let real = marked_type(&image.source, &IMAGE_MARKS).unwrap_or(&labelled);
            if !types.iter().any(|allowed| allowed == real) {
                return Err(self.refuse(real, &format!("sees only {}", types.join(", "))));
            }
            if real != labelled {
                self.emulated("image_type");
            }
            *given = real.into();
        }
        if self.translating {
            image.detail.take_if(|detail| *detail == "auto");
        }
        self.drop_unless(self.rules.image_detail, &mut image.detail, "image_detail");
        Ok(())
    }

    fn fit_audio(&mut self, audio: &mut Media) -> Result<(), LlmError> {
        if !self.rules.audio {
            return Err(self.refuse("input_audio", "cannot hear audio"));
        }
        self.check_source(audio, "input_audio", !self.translating)?;
        if self.translating
            && audio.media_type.is_none()
            && matches!(audio.source, MediaSource::Base64(_))
        {
            let marked = marked_type(&audio.source, &AUDIO_MARKS);
            audio.media_type = Some(marked.unwrap_or("audio/mpeg").into());
        }
        Ok(())
    }

    /// Returns the text to send instead, for a text file that the target cannot take as a file.
    fn fit_document(&mut self, document: &mut Media) -> Result<Option<Text>, LlmError> {
        self.check_source(document, "file_url", self.rules.document_urls)?;
        let is_uploaded = matches!(document.source, MediaSource::FileId(_));
        if !self.translating && (self.rules.documents == Documents::Any || is_uploaded) {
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
                let own_name = self.source.and_then(|source| source.traits().url_member);
                Err(self.refuse(
                    own_name.unwrap_or(url_field),
                    "takes this only inline, and not by URL",
                ))
            }
            _ => Ok(()),
        }
    }
}

/// The type that the first bytes of inline contents show.
fn marked_type(source: &MediaSource, marks: &[(&str, &'static str)]) -> Option<&'static str> {
    let MediaSource::Base64(data) = source else { return None };
    marks.iter().find(|(mark, _)| data.starts_with(mark)).map(|(_, media_type)| *media_type)
}

/// Without a media type, only the ending of a name says that a file is something else.
fn may_be_pdf(document: &Media) -> bool {
    let is_inline = matches!(document.source, MediaSource::Base64(_));
    !is_inline || starts_as_pdf(document) || name_ending(document).is_none_or(|it| it == "pdf")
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
