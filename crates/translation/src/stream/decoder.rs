//! From a provider's events to neutral ones, which keep the provider's beside them.

use std::sync::Arc;
use std::task::{Poll, ready};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use switchyard_protocol::json::Document;
use switchyard_protocol::{
    FormatId, LlmError, LlmResponseChunk as Chunk, LlmResponseStream,
    LlmResponseStreamEvent as Event, RawEvent,
};

use super::last_delta::LastDelta;
use crate::formats::errors;
use crate::reply::{Exchange, Recorder, Restorer, tag_signatures};
use crate::sse::{Framer, error_payload, is_keep_alive, replace_payload};
use crate::target::DEFAULT_MAX_EVENT_BYTES;
use crate::{Codec, EventReader, ExchangeContext};

/// The state of reading one provider's stream.
pub struct StreamDecoder {
    codec: Arc<dyn Codec>,
    format: FormatId,
    reader: Box<dyn EventReader>,
    exchange: Option<Arc<Exchange>>,
    restorer: Option<Restorer>,
    recorder: Option<Recorder>,
    /// The provider's events can stand for the chunks, in the provider's format.
    preserves: bool,
    progress: Progress,
    last_delta: LastDelta,
    /// The events with chunks so far.
    position: u32,
    /// Kept between events, to save allocations.
    read: Vec<Chunk>,
    restored: Vec<Chunk>,
}

impl std::fmt::Debug for StreamDecoder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("StreamDecoder").field("format", &self.format).finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Progress {
    Nothing,
    Reading,
    Stopped,
    /// Frames may still trail the end.
    Ended,
    Closed,
}

impl StreamDecoder {
    pub(crate) fn new(codec: Arc<dyn Codec>, context: &ExchangeContext) -> Self {
        let (format, restorer) = (codec.format(), Restorer::new(context));
        Self {
            preserves: restorer.is_none()
                || context.caller.format.as_ref().is_some_and(|own| *own != format),
            reader: codec.event_reader(),
            exchange: context.exchange.clone(),
            recorder: Recorder::new(context),
            progress: Progress::Nothing,
            last_delta: LastDelta::default(),
            position: 0,
            read: Vec::new(),
            restored: Vec::new(),
            codec,
            format,
            restorer,
        }
    }

    /// The last event of a stream that has no more: its end, or an error if it was cut. There is
    /// none if the provider has sent one.
    pub fn finish(&mut self) -> Option<Event> {
        self.close(None)
    }

    #[inline]
    pub(crate) fn decode(&mut self, raw: RawEvent) -> Event {
        if let RawEvent::Frame(frame) = &raw
            && self.progress < Progress::Ended
            && let Some(delta) = self.last_delta.read(frame)
        {
            self.read.push(delta);
            return self.event(Some(raw));
        }
        self.last_delta.forget();
        self.decode_in_full(raw)
    }

    fn decode_in_full(&mut self, mut raw: RawEvent) -> Event {
        if let RawEvent::Frame(frame) = &raw
            && let Some(payload) = error_payload(frame)
            && self.progress < Progress::Ended
        {
            return self.read_error(payload, raw);
        }
        if self.progress < Progress::Ended
            && let Some(data) = raw.data().filter(|data| !data.trim_ascii().is_empty())
        {
            self.progress =
                if self.progress == Progress::Nothing { Progress::Reading } else { self.progress };
            if let Err(unreadable) = self.read_payload(data, &mut raw)
                && !is_keep_alive(&raw)
            {
                return self.fail(unreadable);
            }
        }
        self.event(Some(raw))
    }

    #[inline]
    fn read_payload(&mut self, data: Bytes, raw: &mut RawEvent) -> Result<(), LlmError> {
        if data.trim_ascii() == b"[DONE]" {
            self.reader.read_done(&mut self.read);
            let has_ended = self.read.iter().any(|chunk| matches!(chunk, Chunk::End));
            return if has_ended { Ok(()) } else { Err(LlmError::cut_stream()) };
        }
        let mut payload = Document::parse(data).map_err(errors::unreadable)?;
        if let Some(exchange) = self.exchange.as_ref()
            && self.restorer.is_none()
            && let Some(tagged) = tag_signatures(&*self.codec, &payload, exchange)
        {
            *raw = replace_payload(raw, &tagged);
            payload = Document::parse(tagged).map_err(errors::unreadable)?;
        }
        let event = payload.root().object().map_err(errors::unreadable)?;
        if let Err(reported) = self.reader.read(event, &mut self.read) {
            self.read.push(Chunk::Error(reported));
            self.preserves &= self.reader.is_error(event);
        }
        if let ([chunk], RawEvent::Frame(frame)) = (&self.read[..], raw)
            && self.reader.is_unchanged_by_delta()
        {
            self.last_delta.keep(frame, chunk);
        }
        Ok(())
    }

    #[cold]
    fn read_error(&mut self, payload: Bytes, raw: RawEvent) -> Event {
        let event = raw.data().and_then(|data| Document::parse(data).ok());
        self.preserves &= event.is_some_and(|event| self.reader.is_error(event.root()));
        self.read.push(Chunk::Error(errors::announced(payload)));
        self.event(Some(raw))
    }

    /// An event with the chunks that have been read.
    #[inline]
    fn event(&mut self, raw: Option<RawEvent>) -> Event {
        let chunks = match &mut self.restorer {
            Some(restorer) => {
                self.read.drain(..).for_each(|chunk| restorer.push(chunk, &mut self.restored));
                &mut self.restored
            }
            None => &mut self.read,
        };
        for chunk in &*chunks {
            if let Some(recorder) = &mut self.recorder {
                recorder.push(chunk);
            }
            match chunk {
                Chunk::Stop(_) => self.progress = Progress::Stopped,
                Chunk::End if !self.restorer.as_ref().is_some_and(Restorer::has_ended) => {
                    self.progress = Progress::Ended
                }
                Chunk::End | Chunk::Error(_) => self.progress = Progress::Closed,
                _ => {}
            }
        }
        let position = self.position;
        self.position = position.wrapping_add(u32::from(!chunks.is_empty()));
        match raw.filter(|_| self.preserves) {
            Some(raw) => Event::preserved(self.format.clone(), raw, chunks.drain(..))
                .with_position(Some(position)),
            None => Event::new(chunks.drain(..)),
        }
    }

    fn fail(&mut self, error: LlmError) -> Event {
        self.read.clear();
        self.read.push(Chunk::Error(error));
        self.event(None)
    }

    /// `ending` is what stands for the end in the provider's format, if the provider sent none.
    fn close(&mut self, ending: Option<RawEvent>) -> Option<Event> {
        let last = match self.progress {
            Progress::Ended | Progress::Closed => None,
            Progress::Stopped if self.codec.traits().end_is_optional => {
                self.read.push(Chunk::End);
                Some(self.event(ending))
            }
            _ => Some(self.read_end_of_body()),
        };
        self.progress = Progress::Closed;
        last
    }

    fn read_end_of_body(&mut self) -> Event {
        self.reader.read_end_of_body(&mut self.read);
        match self.read.last() {
            // A caller of this format has had all that the provider said, and gets no more.
            Some(Chunk::End) => self.event(Some(Bytes::new().into())),
            _ => self.fail(LlmError::cut_stream()),
        }
    }

    /// Reads what followed the last blank line: a last event, or a body that was never a stream.
    fn read_rest(&mut self, rest: Bytes) -> Event {
        if self.progress == Progress::Nothing
            && let Ok(body) = Document::parse(rest.clone())
        {
            match self.codec.decode_response(body.root()) {
                Ok(reply) => self.read.extend(reply.into_chunks()),
                Err(error) => self.read.push(Chunk::Error(error)),
            }
            return self.event(None);
        }
        let raw = RawEvent::Frame(rest);
        let is_whole =
            |data: Bytes| data.trim_ascii() == b"[DONE]" || Document::parse(data).is_ok();
        if self.progress == Progress::Ended || raw.data().is_none_or(is_whole) {
            self.decode(raw)
        } else {
            self.fail(LlmError::cut_stream())
        }
    }

    pub(crate) fn read(
        mut self,
        body: impl Stream<Item = Result<Bytes, LlmError>> + Send + 'static,
    ) -> LlmResponseStream {
        let mut framer = Framer::new(
            self.exchange
                .as_ref()
                .map_or(DEFAULT_MAX_EVENT_BYTES, |exchange| exchange.max_event_bytes),
        );
        let mut body = Some(Box::pin(body));
        let events = stream::poll_fn(move |cx| {
            loop {
                if self.progress == Progress::Closed {
                    // Lets go of the connection, which cancels whatever the provider is still writing.
                    body = None;
                    return Poll::Ready(None);
                }
                let Some(open) = &mut body else {
                    let rest = framer.take_partial();
                    return Poll::Ready(if rest.is_empty() {
                        self.close(Some(rest.into()))
                    } else {
                        Some(self.read_rest(rest))
                    });
                };
                let failure = match framer.next_frame() {
                    Ok(Some(frame)) => return Poll::Ready(Some(self.decode(frame.into()))),
                    Ok(None) => match ready!(open.poll_next_unpin(cx)).transpose() {
                        Ok(Some(bytes)) => {
                            framer.feed(bytes);
                            continue;
                        }
                        Ok(None) => {
                            body = None;
                            continue;
                        }
                        Err(error) => error,
                    },
                    Err(error) => error,
                };
                return Poll::Ready(if self.progress == Progress::Ended {
                    self.finish()
                } else {
                    Some(self.fail(failure))
                });
            }
        });
        events.boxed()
    }
}
