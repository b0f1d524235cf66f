//! Images that a model generated, which only their own format can carry.

use switchyard_protocol::{Block, BlockKind, FormatId, Opaque};

use super::{Unknown, note_spelling};
use crate::{Action, Diagnostic};

const GENERATED_IMAGE: &str = "generated_image";

/// Marks an opaque block of `format` as a generated image.
pub(super) fn mark_generated_image(block: &mut Block, format: &FormatId) {
    note_spelling(&mut block.extensions, format, GENERATED_IMAGE);
}

pub(super) fn as_generated_image(block: &Block) -> Option<&Opaque> {
    let BlockKind::Opaque(image) = &block.kind else { return None };
    Unknown(block.extensions.as_ref()).is_spelled(GENERATED_IMAGE).then_some(image)
}

impl Diagnostic {
    /// What is lost when this block of a reply goes to a caller of `format`, if anything is.
    #[doc(hidden)]
    pub fn of_reply_block(block: &Block, format: &FormatId) -> Option<Self> {
        let image = as_generated_image(block)?;
        let dropped = Self { action: Action::Dropped, feature: GENERATED_IMAGE, detail: None };
        (image.format() != format).then_some(dropped)
    }
}
