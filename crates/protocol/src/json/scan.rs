//! Validates a JSON text and indexes its values, in one pass.

use std::cell::Cell;

use super::string;

/// The deepest nesting that a document may have.
pub const MAX_DEPTH: usize = 256;
/// The most values and member names that a document may hold. It bounds the index at 32 MiB.
pub const MAX_VALUES: usize = 2_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Null,
    True,
    False,
    Number,
    String,
    Array,
    Object,
}

/// What a decoder has done with a member. Those it never asked for are the unknown ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Use {
    Unread,
    Read,
    /// Read, and its own unread members count as unknown members of the parent.
    Entered,
}

/// One value or member name. The tokens of a container's contents follow its own.
#[derive(Debug)]
pub(super) struct Token {
    pub start: u32,
    pub end: u32,
    /// The index of the first token after this value's contents.
    pub next: u32,
    pub kind: Kind,
    pub has_escapes: bool,
    pub used: Cell<Use>,
}

pub(super) struct Fault {
    pub offset: usize,
    pub problem: &'static str,
}

/// Unlike most parsers this accepts a lone `\ud83d`: agents send those when they cut tool output.
pub(super) fn scan(input: &[u8]) -> Result<Vec<Token>, Fault> {
    if u32::try_from(input.len()).is_err() {
        return Err(Fault { offset: 0, problem: "larger than 4 GiB" });
    }
    simdutf8::basic::from_utf8(input)
        .or_else(|_| str::from_utf8(input))
        .map_err(|error| Fault { offset: error.valid_up_to(), problem: "not UTF-8" })?;
    let mut scanner =
        Scanner { input, tokens: Vec::with_capacity(32 + input.len().min(1 << 20) / 64) };
    let end = scanner.value(0, 0)?;
    match scanner.next_byte(end) {
        (at, _) if at == input.len() => Ok(scanner.tokens),
        (offset, _) => Err(Fault { offset, problem: "text follows the value" }),
    }
}

struct Scanner<'a> {
    input: &'a [u8],
    tokens: Vec<Token>,
}

/// Each method takes the offset to read from and returns the offset after what it read.
impl Scanner<'_> {
    #[inline(always)]
    fn value(&mut self, at: usize, depth: usize) -> Result<usize, Fault> {
        match self.next_byte(at) {
            (at, b'"') => self.string(at),
            (at, b'{') => self.container(at, depth, Kind::Object, b'}'),
            (at, b'[') => self.container(at, depth, Kind::Array, b']'),
            (at, b'-' | b'0'..=b'9') => self.number(at),
            (at, b't') => self.word(at, b"true", Kind::True),
            (at, b'f') => self.word(at, b"false", Kind::False),
            (at, _) => self.word(at, b"null", Kind::Null),
        }
    }

    fn container(
        &mut self,
        start: usize,
        depth: usize,
        kind: Kind,
        close: u8,
    ) -> Result<usize, Fault> {
        if depth == MAX_DEPTH {
            return Err(Fault { offset: start, problem: "nested more than 256 levels deep" });
        }
        let index = self.tokens.len();
        self.push(kind, start, start, false);
        let (mut at, mut byte) = self.next_byte(start + 1);
        while byte != close {
            if kind == Kind::Object {
                at = self.name(at)?;
            }
            at = self.value(at, depth + 1)?;
            if self.tokens.len() > MAX_VALUES {
                return Err(Fault { offset: at, problem: "more than 2,000,000 values" });
            }
            (at, byte) = self.next_byte(at);
            if byte == b',' {
                at += 1;
            } else if byte != close {
                return Err(self.fault(at, "expected a comma or a closing bracket"));
            }
        }
        self.tokens[index].next = self.tokens.len() as u32;
        self.tokens[index].end = at as u32 + 1;
        Ok(at + 1)
    }

    #[inline(always)]
    fn name(&mut self, at: usize) -> Result<usize, Fault> {
        let end = match self.next_byte(at) {
            (at, b'"') => self.string(at)?,
            (at, _) => return Err(self.fault(at, "expected a member name in double quotes")),
        };
        match self.next_byte(end) {
            (at, b':') => Ok(at + 1),
            (at, _) => Err(self.fault(at, "expected a colon")),
        }
    }

    #[inline(always)]
    fn string(&mut self, start: usize) -> Result<usize, Fault> {
        let end = string::find_end(self.input, start + 1)
            .map_err(|at| self.fault(at, "a bad escape or a control character in a string"))?;
        Ok(self.push(Kind::String, start, end.quote + 1, end.has_escapes))
    }

    fn number(&mut self, start: usize) -> Result<usize, Fault> {
        let mut at = start + usize::from(self.byte(start) == b'-');
        at = if self.byte(at) == b'0' { at + 1 } else { self.digits(at)? };
        if self.byte(at) == b'.' {
            at = self.digits(at + 1)?;
        }
        if matches!(self.byte(at), b'e' | b'E') {
            at = self.digits(at + 1 + usize::from(matches!(self.byte(at + 1), b'+' | b'-')))?;
        }
        Ok(self.push(Kind::Number, start, at, false))
    }

    fn digits(&self, at: usize) -> Result<usize, Fault> {
        match self.input[at..].iter().take_while(|byte| byte.is_ascii_digit()).count() {
            0 => Err(self.fault(at, "expected a digit")),
            count => Ok(at + count),
        }
    }

    #[inline(always)]
    fn word(&mut self, at: usize, word: &[u8], kind: Kind) -> Result<usize, Fault> {
        if !self.input[at..].starts_with(word) {
            return Err(self.fault(at, "expected a value"));
        }
        Ok(self.push(kind, at, at + word.len(), false))
    }

    #[inline(always)]
    fn push(&mut self, kind: Kind, start: usize, end: usize, has_escapes: bool) -> usize {
        let next = self.tokens.len() as u32 + 1;
        let used = Cell::new(Use::Unread);
        self.tokens.push(Token {
            start: start as u32,
            end: end as u32,
            next,
            kind,
            has_escapes,
            used,
        });
        end
    }

    /// The first byte that is not white space, and its offset.
    #[inline(always)]
    fn next_byte(&self, mut at: usize) -> (usize, u8) {
        loop {
            match self.byte(at) {
                b' ' | b'\n' | b'\r' | b'\t' => at += 1,
                byte => return (at, byte),
            }
        }
    }

    #[inline(always)]
    fn byte(&self, at: usize) -> u8 {
        self.input.get(at).copied().unwrap_or(0)
    }

    #[cold]
    fn fault(&self, offset: usize, problem: &'static str) -> Fault {
        match offset < self.input.len() {
            true => Fault { offset, problem },
            false => Fault { offset: self.input.len(), problem: "the text ends early" },
        }
    }
}
