//! Tells what an attachment is from its media type, its name and its first bytes.

use switchyard_protocol::{BlockKind, Media, MediaSource, Text};

pub(crate) const PDF: &str = "application/pdf";
/// How `%PDF`, with which every such file starts, begins in Base64.
const PDF_IN_BASE64: &str = "JVBER";

/// A media type in lower case and without its parameters.
pub(crate) fn essence(media_type: &Text) -> String {
    media_type.to_str().split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

/// What follows the last full stop of the attachment's name, in lower case.
pub(crate) fn name_ending(media: &Media) -> Option<String> {
    ending(&media.name.as_ref()?.to_str())
}

/// What follows the last full stop before the query of `url`, in lower case.
pub(super) fn url_ending(url: &Text) -> Option<String> {
    ending(url.to_str().split(['?', '#']).next()?)
}

fn ending(name: &str) -> Option<String> {
    Some(name.rsplit_once('.')?.1.to_ascii_lowercase())
}

/// Whether the contents are inline, and start as those of a PDF do.
pub(crate) fn starts_as_pdf(media: &Media) -> bool {
    matches!(&media.source, MediaSource::Base64(data) if data.starts_with(PDF_IN_BASE64))
}

/// What a part that calls itself an image holds. Gemini and LiteLLM take a PDF in one.
pub(super) fn image_or_pdf(mut media: Box<Media>) -> BlockKind {
    let is_labelled_pdf = media.media_type.as_ref().is_some_and(|given| essence(given) == PDF);
    // Callers that send every attachment this way often label them all alike.
    let looks_like_pdf = match &media.source {
        MediaSource::Url(url) => url_ending(url).is_some_and(|ending| ending == "pdf"),
        _ => starts_as_pdf(&media),
    };
    if !is_labelled_pdf && !looks_like_pdf {
        return BlockKind::Image(media);
    }
    media.media_type = Some(PDF.into());
    BlockKind::Document(media)
}
