//! Reads data descriptors, with the defaults that DaCe omits.

use serde_json::Value;

use super::json::{self, Entries, Layout, Text};
use super::{Reader, span};
use crate::Result;
use crate::limits::MAX_DIMENSIONS;
use crate::model::Descriptor;

/// How deep structures may nest. Each level parses its members' text again.
const MAX_MEMBER_NESTING: usize = 16;

impl<'a> Reader<'a> {
    pub(super) fn descriptors(&self, leaf: json::Leaf<'a>, depth: usize) -> Result<Vec<Descriptor>> {
        let Entries::<&serde_json::value::RawValue>(entries) = self.or_default(leaf)?;
        let mut descriptors = Vec::new();
        for (name, value) in entries {
            // A structure may also list symbols as members.
            if depth > 0 && !value.get().starts_with('{') {
                continue;
            } else if depth > MAX_MEMBER_NESTING {
                return Err(self.past_limit(value, "the nesting of structures", MAX_MEMBER_NESTING));
            }
            let json::Descriptor { kind, attributes } = self.parse(value)?;
            // Serde would also take a list for a struct.
            if !attributes.get().starts_with('{') {
                return Err(self.damaged(attributes, "a descriptor's attributes are not an object".into()));
            }
            let layout: Layout = self.parse(attributes)?;
            let texts = |texts: Vec<Text>| texts.into_iter().map(|text| text.0).collect::<Vec<_>>();
            let shape = texts(layout.shape);
            if shape.len() > MAX_DIMENSIONS {
                return Err(self.past_limit(value, "the number of an array's dimensions", MAX_DIMENSIONS));
            }
            let total_size = match (layout.total_size, &shape[..]) {
                (Some(Text(size)), _) if size != "0" => size,
                (_, []) => "1".into(),
                (_, [extent]) => extent.clone(),
                _ => format!("({})", shape.join(")*(")),
            };
            descriptors.push(Descriptor {
                name: self.name(value, name)?,
                kind,
                storage: layout.storage.map_or_else(|| "Default".into(), |storage| storage.0),
                lifetime: layout.lifetime,
                transient: layout.transient,
                pool: layout.pool,
                element_bytes: layout.dtype.as_ref().map_or_else(|| Ok("4".into()), element_bytes),
                is_integer: layout.dtype.as_ref().is_none_or(is_integer),
                total_size,
                shape,
                strides: texts(layout.strides.unwrap_or_default()),
                offset: texts(layout.offset.unwrap_or_default()),
                members: self.descriptors(layout.members, depth + 1)?,
                attributes: span(self.text, attributes),
            });
        }
        Ok(descriptors)
    }
}

pub(super) fn is_integer(dtype: &Value) -> bool {
    dtype.as_str().is_some_and(|name| ["int", "uint", "bool"].iter().any(|start| name.starts_with(start)))
}

fn element_bytes(dtype: &Value) -> Result<String, String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let name = text(dtype.get("type").unwrap_or(dtype));
    let bytes = match name.as_str() {
        "vector" => return Ok(format!("{}*({})", element_bytes(&dtype["dtype"])?, text(&dtype["elements"]))),
        "struct" => dtype["bytes"].as_u64().ok_or(name)?,
        "bool" | "bool_" | "int8" | "uint8" | "float8_e4m3fn" | "float8_e5m2" => 1,
        "int16" | "uint16" | "float16" | "bfloat16" => 2,
        "int32" | "uint32" | "intc" | "uintc" | "float32" => 4,
        "int64" | "uint64" | "longlong" | "ulonglong" | "intp" | "uintp" | "float64" | "complex64" => 8,
        "int" | "float" => 8,
        "complex128" | "complex" => 16,
        // The file does not give the size of an opaque C type. Those are handles.
        "pointer" | "string" | "callback" | "pyobject" | "opaque" => 8,
        "void" => 0,
        _ => return Err(name),
    };
    Ok(bytes.to_string())
}
