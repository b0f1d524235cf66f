//! What is to be asked, how much of it is done, and what the rest would cost.

use std::io::{self, Write};

use switchyard_protocol::llm::BYTES_PER_TOKEN;

use super::grader::{Case, Grader};
use super::journal::{Answer, Journal, Key};
use super::model::Model;
use super::prompts::Prompt;
use crate::show::{amount, counted, grouped};

pub(super) const PRICE_ADVICE: &str =
    "give the target a `price`, or use `--price`, as `--price 0/0` if it is free";
/// The lengths that the likely cost assumes.
const LIKELY_ANSWER_TOKENS: u64 = 500;
const LIKELY_VERDICT_TOKENS: u64 = 100;

pub(super) struct Plan {
    pub(super) prompts: Vec<Prompt>,
    pub(super) models: Vec<Model>,
    pub(super) grader: Grader,
    pub(super) max_cost: f64,
}

/// How far one model has got with one prompt.
pub(super) enum Stage<'a> {
    Unasked,
    Answered(&'a Answer),
    Graded(&'a Answer, f64),
}

/// In dollars.
#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    likely: f64,
    pub(super) most: f64,
}

impl Cost {
    fn add(&mut self, other: Self) {
        self.likely += other.likely;
        self.most += other.most;
    }

    /// A call whose request has `bytes` of text, and perhaps an answer that is still to be written.
    fn of_call(model: &Model, bytes: usize, answerer: Option<&Model>, reply_tokens: u64) -> Self {
        let longest_answer = answerer.map_or(0, |it| it.max_tokens);
        let likely = (bytes / BYTES_PER_TOKEN) as u64 + longest_answer.min(LIKELY_ANSWER_TOKENS);
        // A token has a byte at least. Another tokenizer and JSON's escapes can lengthen an answer.
        let most = bytes as u64 + 2 * longest_answer;
        Self { likely: model.cost(likely, reply_tokens), most: model.cost(most, model.max_tokens) }
    }
}

pub(super) fn answer_key(prompt: &Prompt, model: &Model) -> Key {
    Key::of(&(model.key, &prompt.system, &prompt.text))
}

impl Plan {
    pub(super) fn stage<'a>(
        &self,
        prompt: &Prompt,
        model: &Model,
        journal: &'a Journal,
    ) -> Stage<'a> {
        let Some(answer) = journal.answer(answer_key(prompt, model), model.max_tokens) else {
            return Stage::Unasked;
        };
        match journal.score(self.grader.key(Case { prompt, model, answer })) {
            Some(score) => Stage::Graded(answer, score),
            None => Stage::Answered(answer),
        }
    }

    pub(super) fn is_done(&self, prompt: &Prompt, journal: &Journal) -> bool {
        self.models.iter().all(|it| matches!(self.stage(prompt, it, journal), Stage::Graded(..)))
    }

    /// What is still to be paid for `prompt`.
    pub(super) fn cost(&self, prompt: &Prompt, journal: &Journal) -> Cost {
        let mut cost = Cost::default();
        for model in &self.models {
            let (answer_bytes, answerer) = match self.stage(prompt, model, journal) {
                Stage::Graded(..) => continue,
                Stage::Answered(answer) => (answer.text.len(), None),
                Stage::Unasked => {
                    let system = prompt.system.as_ref().map_or(0, String::len);
                    let bytes = prompt.text.len() + system + model.added_bytes();
                    cost.add(Cost::of_call(model, bytes, None, LIKELY_ANSWER_TOKENS));
                    (0, Some(model))
                }
            };
            if let Some(judge) = self.grader.judge() {
                let bytes = judge.request_bytes(prompt) + answer_bytes;
                cost.add(Cost::of_call(&judge.model, bytes, answerer, LIKELY_VERDICT_TOKENS));
            }
        }
        cost
    }

    pub(super) fn unpriced(&self) -> impl Iterator<Item = &Model> {
        let judge = self.grader.judge().map(|judge| &judge.model);
        let judge = judge.filter(|judge| self.models.iter().all(|it| it.name() != judge.name()));
        self.models.iter().chain(judge).filter(|model| model.price().is_none())
    }

    /// Says what a run will do, and what that is likely to cost.
    pub(super) fn state(&self, journal: &Journal, out: &mut impl Write) -> io::Result<()> {
        let names = Vec::from_iter(self.models.iter().map(Model::name)).join(", ");
        let prompts = counted(self.prompts.len() as u64, "prompt");
        writeln!(out, "{prompts} for {names}, graded by {}.", self.grader.name())?;

        let (mut cost, mut done) = (Cost::default(), 0);
        for prompt in &self.prompts {
            cost.add(self.cost(prompt, journal));
            done += u64::from(self.is_done(prompt, journal));
        }
        let dollars = |dollars| amount(Some(dollars), 0);
        if done > 0 || journal.spent() > 0.0 {
            let (done, spent) = (grouped(done), dollars(journal.spent()));
            writeln!(out, "Earlier runs finished {done} of them, and spent {spent}.")?;
        }
        let unpriced = self.unpriced().count() as u64;
        let max_tokens = self.models[0].max_tokens;
        writeln!(
            out,
            "Likely cost: {} with answers of {} tokens, and at most {}.",
            amount(Some(cost.likely), unpriced),
            LIKELY_ANSWER_TOKENS.min(max_tokens),
            amount(Some(cost.most), unpriced),
        )?;
        let is_short = cost.likely > 0.0 && journal.spent() + cost.likely > self.max_cost;
        let warning = if is_short { ", which will probably stop it before the end" } else { "" };
        writeln!(out, "The spending limit is {}{warning} (`--max-cost`).", dollars(self.max_cost))?;
        for model in self.unpriced() {
            let name = model.name();
            writeln!(
                out,
                "`{name}` has no price, so the limit does not hold for it; {PRICE_ADVICE}."
            )?;
        }
        Ok(())
    }
}
