//! The catalog as a CRD schema. It has no defaults and no enums: what is left out belongs to Azure, and Azure adds
//! values between releases.

use schemars::Schema;
use serde_json::{Map, Value, json};
use strum::EnumMessage;

use super::{Node, Type, root};
use crate::{api::Kind, json};

/// Adds ARM's own fields of `kind` to the schema of its `spec`.
pub fn fields_of(kind: Kind) -> impl FnMut(&mut Schema) {
    move |schema| {
        let properties = schema.ensure_object().entry("properties").or_insert(Value::Null);
        json::object(properties).extend(members(root(kind)));
        properties["properties"]["description"] =
            "The resource's properties, spelled as in Azure's REST reference and Bicep.".into();
    }
}

fn members(node: &Node) -> Map<String, Value> {
    node.declarable().map(|(key, child)| (key.into(), of_member(child))).collect()
}

/// Server-side apply turns an object into null when `{}` takes its last entry away, and then validates that.
fn of_member(node: &Node) -> Value {
    let mut schema = of_node(node);
    if schema["type"] == "object" {
        schema["nullable"] = true.into();
    }
    schema
}

fn of_node(node: &Node) -> Value {
    let Some(field) = node.field else {
        return match &node.any_key {
            Some(value) => {
                json!({"type": "object", "description": "Entries by name.", "additionalProperties": of_member(value)})
            }
            None => {
                let members = members(node);
                let names: Vec<_> = members.keys().map(String::as_str).take(6).collect();
                let more = if members.len() > names.len() { " and more" } else { "" };
                let description = format!("Holds {}{more}.", names.join(", "));
                json!({"type": "object", "description": description, "properties": members})
            }
        };
    };
    let values = match &field.value_type {
        Type::Enum(values) => format!(" One of {}.", values.join(", ")),
        _ => String::new(),
    };
    let impact = field.rule.get_documentation().unwrap_or_default();
    let mut schema = of_type(&field.value_type, node);
    schema["description"] = format!("{}{values} Change: {impact}", field.description).into();
    schema
}

fn of_type(value_type: &Type, node: &Node) -> Value {
    match value_type {
        Type::String | Type::Enum(_) => json!({"type": "string"}),
        Type::Integer => json!({"type": "integer"}),
        Type::Number => json!({"type": "number"}),
        Type::Boolean => json!({"type": "boolean"}),
        Type::List(item) => json!({"type": "array", "items": of_type(item, node)}),
        Type::Map(value) => json!({"type": "object", "additionalProperties": of_type(value, node)}),
        Type::Object | Type::Any => match &node.item {
            Some(item) => of_node(item),
            None => json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}),
        },
    }
}
