//! A list of blocks that requests can share.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fmt, slice, vec};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::block_serde;
use crate::Block;

/// A `Vec<Block>` that is copied only once it is changed, so a long conversation clones quickly.
#[derive(Clone, Default)]
pub struct Blocks(Option<Arc<Shared>>);

#[derive(Default)]
struct Shared {
    list: Vec<Block>,
    /// What the list adds to a prompt, or 0 if that was not measured since the last change.
    prompt_bytes: AtomicUsize,
}

impl Blocks {
    /// What `measure` says of the list, which is asked once. A request's size is estimated for its
    /// limits, for its reply and for each call.
    #[inline]
    pub(super) fn prompt_bytes(&self, measure: impl FnOnce(&[Block]) -> usize) -> usize {
        let Some(Shared { list, prompt_bytes }) = self.0.as_deref() else { return 0 };
        if prompt_bytes.load(Relaxed) == 0 {
            prompt_bytes.store(measure(list), Relaxed);
        }
        prompt_bytes.load(Relaxed)
    }
}

impl From<Vec<Block>> for Shared {
    fn from(list: Vec<Block>) -> Self {
        Self { list, prompt_bytes: AtomicUsize::new(0) }
    }
}

impl Clone for Shared {
    fn clone(&self) -> Self {
        self.list.clone().into()
    }
}

impl Deref for Blocks {
    type Target = Vec<Block>;

    #[inline]
    fn deref(&self) -> &Vec<Block> {
        static NONE: Vec<Block> = Vec::new();
        self.0.as_ref().map_or(&NONE, |shared| &shared.list)
    }
}

impl DerefMut for Blocks {
    fn deref_mut(&mut self) -> &mut Vec<Block> {
        let shared = Arc::make_mut(self.0.get_or_insert_default());
        *shared.prompt_bytes.get_mut() = 0;
        &mut shared.list
    }
}

impl From<Vec<Block>> for Blocks {
    #[inline]
    fn from(blocks: Vec<Block>) -> Self {
        Self((!blocks.is_empty()).then(|| Arc::new(blocks.into())))
    }
}

impl From<Blocks> for Vec<Block> {
    fn from(blocks: Blocks) -> Self {
        blocks.0.map(Arc::unwrap_or_clone).unwrap_or_default().list
    }
}

impl FromIterator<Block> for Blocks {
    fn from_iter<I: IntoIterator<Item = Block>>(blocks: I) -> Self {
        Vec::from_iter(blocks).into()
    }
}

impl IntoIterator for Blocks {
    type Item = Block;
    type IntoIter = vec::IntoIter<Block>;

    fn into_iter(self) -> Self::IntoIter {
        Vec::from(self).into_iter()
    }
}

impl<'a> IntoIterator for &'a Blocks {
    type Item = &'a Block;
    type IntoIter = slice::Iter<'a, Block>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a> IntoIterator for &'a mut Blocks {
    type Item = &'a mut Block;
    type IntoIter = slice::IterMut<'a, Block>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}

impl PartialEq for Blocks {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(&**self, &**other) || **self == **other
    }
}

impl fmt::Debug for Blocks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl Serialize for Blocks {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (**self).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Blocks {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        block_serde::content(deserializer).map(Self::from)
    }
}
