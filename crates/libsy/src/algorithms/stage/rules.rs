//! The rules by which holds and signals decide.

use switchyard_protocol::{LlmError, Request, Response, Text};

use super::switch_holds::{Course, Hold, SwitchHolds};
use super::{HandoffNotes, StageConfig, pool};
use crate::algorithms::config::{ConfigError, ensure_fraction, ensure_not_blank};
use crate::algorithms::memory::{DAY, HOUR, Memory, Owner};
use crate::algorithms::signals::{FailurePatterns, Signals, ToolNames, compaction, demand};
use crate::algorithms::switching::Switching;
use crate::algorithms::tier::{Tier, Tiers};
use crate::{Decision, Driver};

#[derive(Debug)]
pub(crate) struct Stage {
    pub(in crate::algorithms) tiers: Tiers,
    /// The position of each tier, if there are more than two.
    positions: Option<Vec<f64>>,
    threshold: f64,
    window: usize,
    /// For how many requests an escalation by the signals holds.
    hold_turns: u64,
    switch_holds: Option<SwitchHolds>,
    /// What the store calls those two kinds of hold. Each profile has its own.
    hold_topic: String,
    course_topic: String,
    tools: ToolNames,
    failure_patterns: FailurePatterns,
    notes: Option<HandoffNotes>,
    capable_prompt: Option<Text>,
    efficient_prompt: Option<Text>,
    escalate_on_request: bool,
    message_hash_fallback: bool,
}

/// What a stage has found in one request.
pub(crate) struct Reading {
    signals: Signals,
    rule: Option<Rule>,
}

#[derive(Clone, Copy)]
enum Rule {
    /// An escalation by the signals holds.
    Hold,
    SwitchHold(Hold),
    Override(&'static str),
    UserRequest(&'static str),
    Score(Tier),
}

impl Stage {
    /// `profile` names the one of a composite route that this is, if it has holds of its own.
    pub(in crate::algorithms) fn new(
        config: StageConfig,
        profile: Option<Tier>,
    ) -> Result<Self, ConfigError> {
        ensure_fraction("confidence_threshold", config.confidence_threshold)?;
        ensure_fraction("capable_first_threshold", config.capable_first_threshold.unwrap_or(0.0))?;
        ensure_not_blank("capable_system_prompt", config.capable_system_prompt.as_deref())?;
        ensure_not_blank("efficient_system_prompt", config.efficient_system_prompt.as_deref())?;
        if let Some(notes) = &config.handoff_notes {
            ensure_not_blank("escalation_note", Some(&notes.escalation_note))
                .and(ensure_not_blank("deescalation_note", notes.deescalation_note.as_deref()))
                .map_err(|error| error.within("handoff_notes"))?;
        }
        let mut tiers = Tiers::new(&config.capable_target, &config.efficient_target);
        if let Some(pool) = &config.pool {
            pool.check(&config.efficient_target, &config.capable_target)
                .map_err(|error| error.within("pool"))?;
            let between = &pool.targets[1..pool.targets.len() - 1];
            tiers.middle = between.iter().map(|name| name.as_str().into()).collect();
        }
        let topic = |kind: &str| match profile {
            Some(profile) => format!("{kind}-{}", profile.name()),
            None => kind.to_owned(),
        };
        let ladder = config.pool.as_ref().filter(|_| !tiers.middle.is_empty());
        Ok(Self {
            positions: ladder.map(|pool| pool.all_positions()),
            tiers,
            threshold: config.confidence_threshold,
            window: config.recent_turn_window,
            hold_turns: match config.capable_hold_turns {
                StageConfig::PIN => 0,
                turns => turns,
            },
            switch_holds: SwitchHolds::of(&config),
            hold_topic: topic("hold"),
            course_topic: topic("course"),
            tools: ToolNames::new(&config.tool_semantics)
                .map_err(|error| error.within("tool_semantics"))?,
            failure_patterns: FailurePatterns::new(&config.failure_patterns)?,
            notes: config.handoff_notes,
            capable_prompt: config.capable_system_prompt.map(Text::from),
            efficient_prompt: config.efficient_system_prompt.map(Text::from),
            escalate_on_request: config.escalate_on_request,
            message_hash_fallback: config.message_hash_fallback,
        })
    }

    /// What it finds in `request`, and if that is clear, its decision.
    pub(in crate::algorithms) async fn decide(
        &self,
        driver: &Driver,
        request: &Request,
    ) -> (Reading, Option<Decision>) {
        let mut signals =
            Signals::read(&request.llm_request, self.window, &self.tools, &self.failure_patterns);
        if let Some(summary) = compaction::before_kept_turns(request.llm_request.conversation()) {
            signals.compacted |= compaction::is_newly_seen(summary, driver, request).await;
        }
        let mut rule = None;
        if let Some(holds) = self.switch_holds {
            let course = self.course(driver, request);
            let held = course.update(|course| holds.take(course, signals.tests_passed)).await;
            rule = held.map(Rule::SwitchHold);
        }
        if rule.is_none() {
            // Nothing is stored if escalations do not hold.
            let owner = (self.hold_turns > 0).then(|| self.owner(request)).flatten();
            let owner = owner.map(|owner| owner.in_turn(signals.turn));
            let hold = Memory::new(driver, &self.hold_topic, owner, HOUR, request);
            rule = hold.update(|hold| self.apply(driver, &signals, hold)).await;
            hold.end_with(request).await;
        }
        let demand = self.escalate_on_request.then(|| demand::of_user(request)).flatten();
        // These two are found anew at each request, so they start no finite hold.
        let rule = match (demand, rule) {
            (Some(reason), _) => Some(Rule::UserRequest(reason)),
            (None, None | Some(Rule::Score(_))) if signals.compacted => {
                Some(Rule::Override("the conversation was compacted"))
            }
            (None, rule) => rule,
        };
        (Reading { signals, rule }, rule.map(|rule| self.decision(rule, &signals)))
    }

    /// Has the target of `decision` answer, unless a warm cache keeps the request where it is.
    pub(in crate::algorithms) async fn answer(
        &self,
        driver: &Driver,
        switching: &Switching,
        mut request: Request,
        Reading { signals, rule }: Reading,
        decision: Decision,
    ) -> Result<Response, LlmError> {
        let is_held = matches!(rule, Some(Rule::SwitchHold(_)));
        let decision = if is_held { decision } else { signals.explain(decision) };
        let picked = self.tiers.picked_by(&decision);
        let weighed = switching.weigh(driver, &self.tiers, &request, decision, is_held).await;
        let tier = self.tiers.picked_by(&weighed.decision);
        if let Some(holds) = self.switch_holds {
            let course = self.course(driver, &request);
            course.update(|course| holds.record(course, tier)).await;
            course.end_with(&request).await;
        }
        // The note is for the target that the rule picked.
        if let Some(note) = rule.and_then(|rule| self.note(rule)).filter(|_| tier == picked) {
            request.llm_request.append_note(note);
        }
        self.add_prompt(tier, &mut request);
        weighed.answer(driver, &self.tiers, request).await
    }

    pub(super) fn add_prompt(&self, tier: Tier, request: &mut Request) {
        let prompt = match tier {
            Tier::Capable => &self.capable_prompt,
            Tier::Middle(_) => &None,
            Tier::Efficient => &self.efficient_prompt,
        };
        if let Some(prompt) = prompt {
            request.llm_request.prepend_instruction(prompt.clone());
        }
    }

    fn course<'a>(&self, driver: &'a Driver, request: &Request) -> Memory<'a, Course> {
        Memory::new(driver, &self.course_topic, self.owner(request), DAY, request)
    }

    /// Holds belong to one agent, and there are none if its conversation cannot be told from others.
    fn owner(&self, request: &Request) -> Option<Owner> {
        let named = request.metadata.as_ref().and_then(|metadata| {
            let agent = metadata.agent_id.as_deref().unwrap_or("");
            Some(Owner::named(&[metadata.session_id.as_deref()?, agent]))
        });
        named
            .or_else(|| self.message_hash_fallback.then(|| Owner::opening(&request.llm_request))?)
    }

    fn apply(&self, driver: &Driver, signals: &Signals, hold: &mut u64) -> Option<Rule> {
        if signals.tests_passed {
            *hold = 0;
        }
        if *hold > 0 {
            *hold -= 1;
            return Some(Rule::Hold);
        }
        let rule = match signals.reason_to_escalate() {
            Some(reason) => Rule::Override(reason),
            None => match self.tier_at(driver, signals.score())? {
                Tier::Capable => Rule::Score(Tier::Capable),
                lower => return Some(Rule::Score(lower)),
            },
        };
        *hold = self.hold_turns;
        Some(rule)
    }

    /// The tier that `score` picks, if it is clear.
    fn tier_at(&self, driver: &Driver, score: f64) -> Option<Tier> {
        let Some(positions) = &self.positions else {
            let tier = if score < 0.0 { Tier::Efficient } else { Tier::Capable };
            return (score.abs() > self.threshold).then_some(tier);
        };
        let ladder = self.tiers.all().zip(positions.iter().copied());
        let ladder = ladder.filter(|(tier, _)| driver.qualifies(self.tiers.target(*tier)));
        pool::nearest(ladder, (score + 1.0) / 2.0, self.threshold)
    }

    fn note(&self, rule: Rule) -> Option<&str> {
        let notes = self.notes.as_ref()?;
        match rule {
            Rule::Hold if notes.only_on_wrong_signal_escalation => None,
            // The note speaks of trouble with the tools, and there may be none.
            Rule::UserRequest(_) | Rule::SwitchHold(_) | Rule::Score(Tier::Middle(_)) => None,
            Rule::Score(Tier::Efficient) => notes.deescalation_note.as_deref(),
            _ => Some(&notes.escalation_note),
        }
    }

    fn decision(&self, rule: Rule, signals: &Signals) -> Decision {
        match rule {
            Rule::Hold => {
                self.tiers.pick(Tier::Capable, "capable_hold", "a recent escalation holds")
            }
            Rule::SwitchHold(Hold { tier, left }) => {
                let source = if tier == Tier::Capable { "capable_hold" } else { "efficient_hold" };
                let reason = match left {
                    Some(_) => "a recent switch holds",
                    None => "an earlier switch holds for the rest of the conversation",
                };
                self.tiers.pick(tier, source, reason).with_evidence("confidence", 1.0)
            }
            Rule::Override(reason) => self.tiers.pick(Tier::Capable, "override", reason),
            Rule::UserRequest(reason) => self.tiers.pick(Tier::Capable, "user_request", reason),
            Rule::Score(tier) => self
                .tiers
                .pick(tier, "dimensions", signals.summary())
                .with_evidence("threshold", self.threshold),
        }
    }
}
