//! Fits JSON Schemas to what each provider accepts and can enforce. Key order is kept throughout,
//! because a model writes properties in that order.

use switchyard_protocol::json::{Node, Writer};
use switchyard_protocol::{LlmError, OutputFormat, RawJson, Tool, ToolKind};

use super::Adapter;
use super::schema_keywords::fit_keywords;
use super::schema_strict::{GrammarSize, openai_can_enforce, write_for_anthropic};
use super::schema_union::{MOST_GROWTH, UNIONS, as_one_object};
use crate::Action;
use crate::profile::Strictness;

pub(super) fn of_one_string(name: &'static str) -> RawJson {
    Writer::object(0, |out| {
        out.member("type", "object");
        out.object_member("properties", |out| {
            out.object_member(name, |out| out.member("type", "string"))
        });
        out.member("required", &[name][..]);
        out.member("additionalProperties", false);
    })
}

fn of_no_properties() -> RawJson {
    Writer::object(0, |out| {
        out.member("type", "object");
        out.object_member("properties", |_| {});
    })
}

impl Adapter<'_> {
    pub(super) fn fit_schemas(&mut self, tools: &mut [Tool]) -> Result<(), LlmError> {
        let mut size = GrammarSize::default();
        for tool in tools.iter_mut().filter(|tool| tool.kind == ToolKind::Function) {
            if self.rules.object_schemas || self.rules.complete_schemas || self.translating {
                self.fit_root(tool)?;
            }
            if let (Some(true), Some(schema)) = (tool.strict, &tool.parameters) {
                match self.enforceable(schema, &mut size) {
                    Some(schema) => tool.parameters = Some(schema),
                    None => {
                        tool.strict = None;
                        self.note(Action::Dropped, "strict", Some(&tool.name));
                    }
                }
            }
            if let Some(schema) = &mut tool.parameters {
                self.fit_keywords(schema, tool.strict == Some(true));
            }
            if self.translating && tool.strict != Some(true) {
                tool.strict = self.rules.strict_by_default.then_some(false);
            }
        }
        Ok(())
    }

    /// Takes out and returns a schema that the target would refuse because it cannot enforce it.
    pub(super) fn fit_output_schema(&mut self, format: &mut OutputFormat) -> Option<RawJson> {
        // Anthropic enforces every output schema, whether or not the caller asks.
        let always = self.rules.strict_schemas == Strictness::Anthropic;
        let is_enforced = always || format.strict == Some(true);
        if let Some(schema) = &mut format.schema {
            // Many servers hold the answer to a schema that is not marked as strict.
            self.fit_keywords(schema, true);
        }
        let schema = format.schema.as_ref().filter(|_| is_enforced)?;
        match self.enforceable(schema, &mut GrammarSize::default()) {
            Some(schema) => format.schema = Some(schema),
            None if always => return std::mem::take(format).schema,
            None => {
                format.strict = Some(false);
                self.dropped("strict");
            }
        }
        None
    }

    fn fit_keywords(&mut self, schema: &mut RawJson, is_enforced: bool) {
        let Some(fitted) = fit_keywords(schema, is_enforced, self.rules) else { return };
        *schema = fitted.schema;
        if fitted.dropped.is_empty() {
            self.emulated("tool_schema");
        }
        for keyword in &fitted.dropped {
            self.note(Action::Dropped, "schema_keyword", Some(keyword));
        }
    }

    fn fit_root(&mut self, tool: &mut Tool) -> Result<(), LlmError> {
        let Some(schema) = tool.parameters.as_ref().filter(|schema| schema.as_bytes() != b"{}")
        else {
            if self.translating {
                tool.parameters = Some(of_no_properties());
            }
            return Ok(());
        };
        if !self.rules.object_schemas && !self.rules.complete_schemas {
            return Ok(());
        }
        let Ok(document) = schema.document() else { return Ok(()) };
        let root = document.root();
        let has_union = UNIONS.iter().any(|union| root.peek(union).is_some());
        let is_typed = root.peek("type").is_some_and(|kind| kind.is("object"));
        if self.rules.object_schemas && (has_union || !is_typed) {
            if has_union {
                self.note(Action::Repaired, "tool_schema", Some(&tool.name));
            }
            let Some(merged) = as_one_object(root) else {
                let why = format!(
                    "takes no union at the root of a tool's schema, and the variants of this one come to more than {MOST_GROWTH} times its size"
                );
                return Err(self.refuse(&tool.name, &why));
            };
            tool.parameters = Some(merged);
        } else if self.rules.complete_schemas && is_typed && root.peek("properties").is_none() {
            tool.parameters = Some(Writer::object(0, |out| {
                root.members().for_each(|(name, value)| out.entry(name.raw(), value.raw()));
                out.object_member("properties", |_| {});
            }));
        }
        Ok(())
    }

    /// The schema in a form that the target can enforce, if there is one.
    fn enforceable(&mut self, schema: &RawJson, size: &mut GrammarSize) -> Option<RawJson> {
        let document = schema.document().ok()?;
        match self.rules.strict_schemas {
            Strictness::Any => Some(schema.clone()),
            Strictness::None => None,
            Strictness::Openai => openai_can_enforce(document.root()).then(|| schema.clone()),
            Strictness::Anthropic => {
                let with_this = size.with(document.root())?;
                let mut loosened = false;
                let rewritten = Writer::object(schema.as_bytes().len(), |out| {
                    write_for_anthropic(document.root(), &mut loosened, out)
                });
                if loosened {
                    self.repaired("schema_bounds");
                }
                *size = with_this;
                Some(rewritten)
            }
        }
    }
}

pub(super) fn has_type(schema: Node<'_>, name: &str) -> bool {
    let kind = schema.peek("type");
    kind.is_some_and(|kind| kind.is(name) || kind.items().any(|kind| kind.is(name)))
}
