//! A JSON Schema and a reference page, both made from the config types.

use schemars::JsonSchema;
use serde_json::{Map, Value, json};
use switchyard_libsy::algorithms::{
    TableSchema, conditions_schema, eligibility_schema, table_schemas,
};
use switchyard_llm_client::{ClientConfig, DeploymentConfig, TargetConfig};

use super::budget::BudgetKeys;
use super::budget_warning::WarningKeys;
use super::capture::CaptureKeys;
use super::decisions::{DecisionClientKeys, DecisionTargetKeys};
use super::keys::FileKeys;
use super::store::StoreKeys;
use super::{LedgerKeys, ServerKeys};
use crate::access::{JwtFields, KeyFields, TeamFields};
use crate::route::RouteKeys;

/// A JSON Schema of the config file, for editors.
pub fn config_schema() -> String {
    let mut file = schema::<FileKeys>();
    let routes: Vec<_> = table_schemas().iter().map(route_schema).collect();
    file["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
    file["title"] = "Switchyard config".into();
    file["properties"]["server"] = schema::<ServerKeys>();
    file["properties"]["ledger"] = schema::<LedgerKeys>();
    file["properties"]["capture"] = schema::<CaptureKeys>();
    file["properties"]["store"] = schema::<StoreKeys>();
    file["properties"]["budget"] = schema::<BudgetKeys>();
    file["properties"]["keys"]["additionalProperties"] = schema::<KeyFields>();
    file["properties"]["teams"]["additionalProperties"] = schema::<TeamFields>();
    file["properties"]["jwt"] = schema::<JwtFields>();
    file["properties"]["budget_warning"] = schema::<WarningKeys>();
    file["properties"]["llm_clients"]["additionalProperties"] = schema::<ClientConfig>();
    file["properties"]["targets"]["additionalProperties"] = target_schema();
    file["properties"]["decision_clients"]["additionalProperties"] = schema::<DecisionClientKeys>();
    file["properties"]["decision_targets"]["additionalProperties"] = schema::<DecisionTargetKeys>();
    file["properties"]["routes"]["additionalProperties"] = json!({"anyOf": routes});
    format!("{file:#}\n")
}

/// Every key of the config file, as Markdown.
pub fn config_reference() -> String {
    let mut page = "# Config reference\n\nEvery key, generated from the config types by `switchyard schema --markdown`.\n\
        [Configuration](configuration.md) shows how they fit together.\n"
        .to_owned();
    page += &section("Top level", &schema::<FileKeys>());
    page += &section("`[server]`", &schema::<ServerKeys>());
    page += &section("`[ledger]`", &schema::<LedgerKeys>());
    page += &section("`[capture]`", &schema::<CaptureKeys>());
    page += &section("`[store]`", &schema::<StoreKeys>());
    page += &section("`[budget]`", &schema::<BudgetKeys>());
    page += &section("`[keys.NAME]`", &schema::<KeyFields>());
    page += &section("`[teams.NAME]`", &schema::<TeamFields>());
    page += &section("`[jwt]`", &schema::<JwtFields>());
    page += &section("`[budget_warning]`", &schema::<WarningKeys>());
    page += &section("`[llm_clients.NAME]`", &schema::<ClientConfig>());
    page += &section("`[targets.NAME]`", &schema::<TargetConfig>());
    page += "\nIt takes a list of [`deployments`](deployments.md) in place of `llm_client`.\n";
    page += &section("`[[targets.NAME.deployments]]`", &schema::<DeploymentConfig>());
    page += &section("`[decision_clients.NAME]`", &schema::<DecisionClientKeys>());
    page += &section("`[decision_targets.NAME]`", &schema::<DecisionTargetKeys>());
    page += &section("`[routes.NAME]`", &schema::<RouteKeys>());
    page += &section("`[[routes.NAME.when]]`", conditions_schema().as_value());
    page += &section("`[routes.NAME.eligibility]`", eligibility_schema().as_value());
    for kind in table_schemas() {
        let mode = kind.mode.map(|mode| format!(", `mode = \"{mode}\"`")).unwrap_or_default();
        page += &section(&format!("`type = \"{}\"`{mode}", kind.name), kind.schema.as_value());
        if kind.takes_subagents {
            page += "\nIt also takes a `subagents` table.\n";
        }
    }
    page
}

fn schema<T: JsonSchema>() -> Value {
    switchyard_libsy::algorithms::schema::<T>().to_value()
}

fn target_schema() -> Value {
    let (mut target, mut deployment) = (schema::<TargetConfig>(), schema::<DeploymentConfig>());
    for (key, value) in properties(&target) {
        deployment["properties"][key] = value.clone();
    }
    deployment["required"] = json!(["llm_client"]);
    deployment["additionalProperties"] = false.into();
    target["properties"]["deployments"] = json!({
        "description": "The places at which the model is served, in place of `llm_client`.",
        "type": "array",
        "items": deployment,
    });
    // A target with deployments needs no `id` if each of them has one.
    target["oneOf"] = json!([{"required": target["required"]}, {"required": ["deployments"]}]);
    target["required"] = json!([]);
    target
}

fn route_schema(kind: &TableSchema) -> Value {
    let (mut route, common) = (kind.schema.as_value().clone(), schema::<RouteKeys>());
    for (key, value) in properties(&common) {
        route["properties"][key] = value.clone();
    }
    route["properties"]["type"] = json!({"const": kind.name});
    route["properties"]["when"] = json!({"type": "array", "items": conditions_schema()});
    route["properties"]["eligibility"] = eligibility_schema().to_value();
    if let Some(mode) = kind.mode {
        route["properties"]["mode"] = json!({"const": mode});
    }
    if kind.takes_subagents {
        route["properties"]["subagents"] =
            json!({"type": "object", "description": "How delegated work is routed."});
    }
    route["required"] = list(&route["required"])
        .chain(list(&common["required"]))
        .cloned()
        .chain(["type".into()])
        .collect();
    route["additionalProperties"] = false.into();
    route
}

fn section(title: &str, schema: &Value) -> String {
    let rows = rows("", schema);
    let head = if rows.is_empty() {
        ""
    } else {
        "\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n"
    };
    format!("\n## {title}\n\n{}\n{head}{rows}", description(schema))
}

fn rows(prefix: &str, schema: &Value) -> String {
    let row = |(key, value): (&String, &Value)| {
        let nested = rows(&format!("{prefix}{key}."), value);
        let default = match &value["default"] {
            _ if list(&schema["required"]).any(|required| required == key) => "required".to_owned(),
            Value::Null | Value::Object(_) => String::new(),
            default => format!("`{default}`"),
        };
        format!(
            "| `{prefix}{key}` | {} | {default} | {} |\n{nested}",
            kind(value),
            description(value)
        )
    };
    properties(schema).map(row).collect()
}

fn kind(schema: &Value) -> String {
    // An optional choice is described as one between its values and null.
    let schema = schema["anyOf"].get(0).unwrap_or(schema);
    let constants =
        list(&schema["oneOf"]).flat_map(|choice| list(&choice["enum"]).chain(choice.get("const")));
    let choices: Vec<_> =
        list(&schema["enum"]).chain(constants).filter_map(Value::as_str).collect();
    if !choices.is_empty() {
        return format!("`{}`", choices.join("`, `"));
    }
    match list(&schema["type"]).next().unwrap_or(&schema["type"]).as_str() {
        Some("array") => "list".to_owned(),
        Some("object") | None => "table".to_owned(),
        Some(other) => other.to_owned(),
    }
}

fn description(schema: &Value) -> String {
    schema["description"].as_str().unwrap_or_default().replace('\n', " ")
}

fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flat_map(Map::iter)
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
