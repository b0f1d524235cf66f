//! `switchyard translate`.

use std::path::PathBuf;

use anyhow::{Context, bail};
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use switchyard_protocol::{Block, ErrorKind, FormatId, LlmRequest, LlmResponseChunk};
use switchyard_translation::{Diagnostic, ExchangeContext, Profile, Target, TranslationEngine};

use crate::lines;
use crate::pipe::{print, tell};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The input's format: openai_chat, openai_responses, anthropic_messages or gemini
    #[arg(long, value_name = "FORMAT")]
    from: String,
    /// The format to write
    #[arg(long, value_name = "FORMAT")]
    to: String,
    /// What the input is [default: told from its shape]
    #[arg(long)]
    kind: Option<Kind>,
    /// Fit a request to this server's rules
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Name this model in a request, and follow its rules
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The input [default: standard input]
    file: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    Request,
    /// A whole reply or an error body
    Reply,
    /// Server-sent events
    Stream,
}

struct Translator {
    engine: TranslationEngine,
    from: FormatId,
    to: FormatId,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let translator = Translator {
        engine: TranslationEngine::default(),
        from: args.from.as_str().into(),
        to: args.to.as_str().into(),
    };
    translator.engine.http(&translator.from).and(translator.engine.http(&translator.to))?;
    let input = read(args)?;
    match args.kind.unwrap_or_else(|| translator.kind_of(&input)) {
        Kind::Request => translator.request(input, args),
        Kind::Reply => translator.reply(input),
        Kind::Stream => translator.stream(input),
    }
}

fn read(args: &Args) -> anyhow::Result<Bytes> {
    let path = args.file.as_deref().unwrap_or("-".as_ref());
    let input = lines::read_text(path, lines::MAX_FILE_MIB)?;
    if input.trim_ascii().is_empty() {
        bail!("the input is empty; give a request, a reply or a stream");
    }
    Ok(input.into())
}

fn print_line(body: &[u8]) -> anyhow::Result<()> {
    print([body.trim_ascii_end(), b"\n"].concat())
}

impl Translator {
    fn kind_of(&self, input: &Bytes) -> Kind {
        let opens_with = |start: &str| input.trim_ascii_start().starts_with(start.as_bytes());
        if ["data:", "event:", "id:", "retry:", ":"].into_iter().any(opens_with) {
            Kind::Stream
        } else if self.is_reply(input) {
            Kind::Reply
        } else {
            Kind::Request
        }
    }

    fn request(&self, input: Bytes, args: &Args) -> anyhow::Result<()> {
        let request = self.engine.decode_request(&self.from, input)?.llm_request;
        let encoded = self.engine.encode_request(&request, &self.target(&request, args)?)?;
        for diagnostic in &encoded.diagnostics {
            tell(diagnostic);
        }
        print_line(&encoded.body.to_bytes())
    }

    fn target(&self, request: &LlmRequest, args: &Args) -> anyhow::Result<Target> {
        let model = args.model.as_deref().or(request.model.as_deref()).unwrap_or_default();
        let mut target = Target::new(self.to.clone());
        target.model.clone_from(&args.model);
        let profile = match &args.profile {
            Some(name) => Profile::named(name, &self.to, model)?,
            None => Profile::recognise(&self.to, "", model),
        };
        target.profile = profile.with_catalog(&crate::models::user_catalog());
        Ok(target)
    }

    fn is_reply(&self, input: &Bytes) -> bool {
        let decoded = self.engine.decode_response(&self.from, input.clone(), &Default::default());
        !decoded.is_err_and(|error| error.kind() == ErrorKind::Decode)
    }

    fn reply(&self, input: Bytes) -> anyhow::Result<()> {
        let context = ExchangeContext::default();
        match self.engine.decode_response(&self.from, input, &context) {
            Ok(reply) => {
                self.tell_loss(reply.content.iter());
                print_line(&self.engine.encode_response(&self.to, &reply, &context)?)
            }
            Err(error) if error.kind() == ErrorKind::Decode => Err(error.into()),
            Err(reported) => print_line(&self.engine.encode_error(&self.to, &reported).1),
        }
    }

    fn tell_loss<'a>(&self, mut blocks: impl Iterator<Item = &'a Block>) {
        if let Some(loss) = blocks.find_map(|block| Diagnostic::of_reply_block(block, &self.to)) {
            tell(&loss);
        }
    }

    /// Writes what it can, and fails if the stream is cut or unreadable.
    fn stream(&self, mut input: Bytes) -> anyhow::Result<()> {
        // Editors drop the blank line that ends the last event.
        if ![&b"\n\n"[..], b"\r\n\r\n"].iter().any(|end| input.ends_with(end)) {
            input = [input.trim_ascii_end(), b"\n\n"].concat().into();
        }
        let context = ExchangeContext::default();
        let events = self.engine.decode_stream(&self.from, stream::iter([Ok(input)]), &context);
        let events: Vec<_> = events.collect().now_or_never().context("the input is all there")?;
        let chunks = events.iter().flat_map(|event| event.normalized());
        self.tell_loss(chunks.filter_map(|chunk| match chunk {
            LlmResponseChunk::BlockStart { block, .. } => Some(&**block),
            _ => None,
        }));
        let (mut encoder, mut frames) =
            (self.engine.stream_encoder(&self.to, &context)?, Vec::new());
        for event in &events {
            encoder.push(event, &mut frames);
        }
        encoder.finish(&mut frames);
        print(frames)?;
        match events.iter().find_map(|event| event.error()) {
            Some(error) if matches!(error.kind(), ErrorKind::Decode | ErrorKind::Transport) => {
                Err(error.clone().into())
            }
            _ => Ok(()),
        }
    }
}
