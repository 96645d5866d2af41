//! A call's values in JSON.

/// Values as a list of objects, since a label may repeat.
pub fn json(text: &str) -> serde_json::Value {
    let pairs = trtools_format::values::pairs(text);
    pairs
        .map(|(label, value, _)| serde_json::json!({"label": label, "value": value.unquoted()}))
        .collect()
}
