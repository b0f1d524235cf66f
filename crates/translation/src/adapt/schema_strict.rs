//! Which schemas OpenAI and Anthropic can enforce, and the form in which Anthropic takes one.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use switchyard_protocol::Text;
use switchyard_protocol::json::{Node, Writer};

use super::schema::has_type;
use super::schema_union::{UNIONS, properties, reference, required_names};

/// Keywords whose value maps names to schemas.
const SCHEMA_MAPS: [&str; 3] = ["properties", "$defs", "definitions"];

const OPENAI_MAX_DEPTH: usize = 10;
const OPENAI_MAX_PROPERTIES: usize = 5000;
const OPENAI_MAX_ENUM_VALUES: usize = 1000;

const ANTHROPIC_LIMITS: GrammarSize = GrammarSize { schemas: 20, optional: 24, unions: 16 };
const ANTHROPIC_FORMATS: [&str; 10] =
    ["date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid"];

fn optional_count(schema: Node<'_>) -> usize {
    let required: HashSet<Text> = required_names(schema).collect();
    properties(schema)
        .filter(|(name, _)| !name.to().is_some_and(|name| required.contains(&name)))
        .count()
}

fn is_object(schema: Node<'_>) -> bool {
    has_type(schema, "object")
}

/// `schema` and every schema inside it, each with the number of objects around it.
fn subschemas(schema: Node<'_>) -> Vec<(Node<'_>, usize)> {
    let mut found = vec![(schema, 0)];
    let mut next = 0;
    while let Some(&(schema, depth)) = found.get(next) {
        let depth = depth + usize::from(schema.peek("properties").is_some());
        let named = SCHEMA_MAPS
            .iter()
            .filter_map(|map| schema.peek(map))
            .flat_map(Node::members)
            .map(|(_, inner)| inner);
        let listed = UNIONS.iter().filter_map(|union| schema.peek(union)).flat_map(Node::items);
        found.extend(named.chain(listed).chain(schema.peek("items")).map(|inner| (inner, depth)));
        next += 1;
    }
    found
}

pub(super) fn openai_can_enforce(root: Node<'_>) -> bool {
    let all = subschemas(root);
    let is_closed =
        |schema: Node<'_>| schema.peek("additionalProperties").and_then(Node::to) == Some(false);
    let fits = |&(schema, depth): &(Node<'_>, usize)| {
        depth <= OPENAI_MAX_DEPTH
            && ["oneOf", "allOf", "not", "if"].iter().all(|keyword| schema.peek(keyword).is_none())
            && (!is_object(schema) || (is_closed(schema) && optional_count(schema) == 0))
    };
    let enum_values =
        all.iter().filter_map(|(schema, _)| schema.peek("enum")).flat_map(Node::items);
    is_object(root)
        && root.peek("anyOf").is_none()
        && all.iter().all(fits)
        && all.iter().flat_map(|(schema, _)| properties(*schema)).count() <= OPENAI_MAX_PROPERTIES
        && enum_values.count() <= OPENAI_MAX_ENUM_VALUES
}

/// What the enforced schemas of one request ask of Anthropic's grammar compiler.
#[derive(Clone, Copy, Default)]
pub(super) struct GrammarSize {
    schemas: usize,
    optional: usize,
    unions: usize,
}

impl GrammarSize {
    /// The size with one more schema, if that can be enforced and stays within the limits.
    pub(super) fn with(mut self, root: Node<'_>) -> Option<Self> {
        self.schemas += 1;
        for (schema, _) in subschemas(root) {
            // Closing an object that names no properties would leave only `{}`.
            let is_map = match schema.peek("additionalProperties") {
                Some(open) => open.to() != Some(false),
                None => {
                    let is_named = |keyword: &&str| schema.peek(keyword).is_some();
                    is_object(schema) && !["properties"].iter().chain(&UNIONS).any(is_named)
                }
            };
            if is_map {
                return None;
            }
            let is_union = UNIONS[..2].iter().any(|union| schema.peek(union).is_some());
            self.unions += usize::from(is_union || schema.peek("type").is_some_and(Node::is_array));
            self.optional += optional_count(schema);
        }
        let limits = ANTHROPIC_LIMITS;
        let fits = self.schemas <= limits.schemas
            && self.optional <= limits.optional
            && self.unions <= limits.unions;
        (fits && !is_recursive(root)).then_some(self)
    }
}

/// Takes away definitions that nothing left refers to. Whatever remains lies on a cycle.
fn is_recursive(root: Node<'_>) -> bool {
    let references = |schema| {
        subschemas(schema).into_iter().filter_map(|(inner, _)| reference(inner)).collect::<Vec<_>>()
    };
    let mut definitions = HashMap::new();
    for map in &SCHEMA_MAPS[1..] {
        for (name, schema) in root.peek(map).into_iter().flat_map(Node::members) {
            definitions.insert(
                format!("#/{map}/{}", name.to::<Text>().unwrap_or_default()),
                references(schema),
            );
        }
    }
    let mut referrers: HashMap<&str, usize> =
        definitions.keys().map(|name| (name.as_str(), 0)).collect();
    for target in definitions.values().flatten() {
        referrers.entry(target).and_modify(|count| *count += 1);
    }
    let mut free: Vec<&str> =
        referrers.iter().filter(|(_, count)| **count == 0).map(|(name, _)| *name).collect();
    while let Some(name) = free.pop() {
        for target in &definitions[name] {
            referrers.entry(target).and_modify(|count| *count -= 1);
            free.extend((referrers.get(&**target) == Some(&0)).then_some(&**target));
        }
    }
    referrers.values().any(|count| *count > 0)
        || references(root).iter().any(|target| target == "#")
}

/// Writes `schema` with its objects closed, and with the bounds that cannot be enforced in words.
pub(super) fn write_for_anthropic(schema: Node<'_>, loosened: &mut bool, out: &mut Writer<'_>) {
    let mut bounds = Vec::new();
    let values = schema.peek("enum");
    // Anthropic checks each value of an enum against a list of types as if that were one type.
    let splits_enum = values.is_some()
        && schema.peek("type").is_some_and(Node::is_array)
        && UNIONS.iter().all(|union| schema.peek(union).is_none());
    for (name, value) in schema.members() {
        match &*name.to::<Cow<str>>().unwrap_or_default() {
            "description" => {}
            "type" if splits_enum => {}
            // Only the last of several counts, and each would have the types read again.
            "enum" if splits_enum => {
                if values.is_some_and(|last| last.span() == value.span()) {
                    write_enum_by_type(schema, value, out);
                }
            }
            keyword if is_unenforceable(keyword, value) => {
                bounds.push(format!("{keyword}: {}", value.raw().as_str()))
            }
            "items" => write_entry(name, value, loosened, out),
            keyword @ ("oneOf" | "anyOf" | "allOf") => {
                out.array_member(if keyword == "allOf" { "allOf" } else { "anyOf" }, |out| {
                    for variant in value.items() {
                        match variant.is_object() {
                            true => {
                                out.object_item(|out| write_for_anthropic(variant, loosened, out))
                            }
                            false => out.item(variant.raw()),
                        }
                    }
                });
            }
            keyword if SCHEMA_MAPS.contains(&keyword) => out.object_entry(keyword, |out| {
                for (name, inner) in value.members() {
                    write_entry(name, inner, loosened, out);
                }
            }),
            keyword => out.entry(keyword, value.raw()),
        }
    }
    let description = schema.peek("description").and_then(Node::to::<Text>);
    let bounds = (!bounds.is_empty()).then(|| Text::from(format!("({})", bounds.join(", "))));
    *loosened |= bounds.is_some();
    if description.is_some() || bounds.is_some() {
        out.member("description", Text::join(description.iter().chain(&bounds), " "));
    }
    if is_object(schema) && schema.peek("additionalProperties").is_none() {
        out.member("additionalProperties", false);
    }
}

fn write_entry(name: Node<'_>, schema: Node<'_>, loosened: &mut bool, out: &mut Writer<'_>) {
    match schema.is_object() {
        true => out.object_entry(name.raw(), |out| write_for_anthropic(schema, loosened, out)),
        false => out.entry(name.raw(), schema.raw()),
    }
}

/// Writes a union with one variant for each of the schema's types that has any of `values`.
fn write_enum_by_type(schema: Node<'_>, values: Node<'_>, out: &mut Writer<'_>) {
    let is_of = |kind: &str, value: Node<'_>| match value.raw().as_bytes().first() {
        Some(b'"') => kind == "string",
        Some(b't' | b'f') => kind == "boolean",
        Some(b'n') => kind == "null",
        Some(b'[') => kind == "array",
        Some(b'{') => kind == "object",
        _ if kind == "integer" => value.to::<f64>().is_some_and(|number| number.fract() == 0.0),
        _ => kind == "number",
    };
    let kinds = ["string", "integer", "number", "boolean", "array", "object", "null"];
    out.array_member("anyOf", |out| {
        for kind in kinds.into_iter().filter(|kind| has_type(schema, kind)) {
            let own: Vec<_> = values.items().filter(|it| is_of(kind, *it)).map(Node::raw).collect();
            if !own.is_empty() {
                out.object_item(|out| {
                    out.member("type", kind);
                    out.optional("enum", (kind != "null").then_some(&own[..]));
                });
            }
        }
    });
}

fn is_unenforceable(keyword: &str, value: Node<'_>) -> bool {
    match keyword {
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf"
        | "minLength" | "maxLength" | "maxItems" | "uniqueItems" | "minProperties"
        | "maxProperties" => true,
        "prefixItems" | "contains" | "minContains" | "maxContains" | "propertyNames"
        | "patternProperties" | "dependentRequired" | "dependentSchemas" | "not" | "if"
        | "then" | "else" => true,
        "minItems" => value.to::<u64>().is_none_or(|count| count > 1),
        "format" => !ANTHROPIC_FORMATS.iter().any(|format| value.is(format)),
        "pattern" => value.to::<Cow<str>>().is_some_and(|pattern| {
            let refers_back = pattern
                .as_bytes()
                .windows(2)
                .any(|pair| matches!(pair, [b'\\', b'1'..=b'9' | b'k']));
            refers_back || ["(?=", "(?!", "(?<=", "(?<!"].iter().any(|look| pattern.contains(look))
        }),
        _ => false,
    }
}
