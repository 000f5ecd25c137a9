//! The JSON of an SDFG, as far as it is needed. What is not named here is skipped.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::model::{self, Lifetime};

/// A graph, a block or a node.
#[derive(Deserialize)]
#[serde(expecting = "a graph, a block or a node")]
pub struct Element<'a> {
    #[serde(rename = "type", borrow)]
    pub kind: &'a RawValue,
    pub label: Option<String>,
    pub classpath: Option<String>,
    pub attributes: Option<Box<Attributes<'a>>>,
    pub nodes: Option<Vec<Element<'a>>>,
    pub edges: Option<Vec<Edge<'a>>>,
    #[serde(default)]
    pub branches: Vec<(Option<Text>, Element<'a>)>,
    pub start_block: Option<usize>,
    pub start_state: Option<usize>,
    pub cfg_list_id: Option<i64>,
    pub sdfg_list_id: Option<i64>,
    pub dace_version: Option<serde_json::Value>,
    pub source_files: Option<IgnoredAny>,
}

/// A library node may use any of these names for anything, so they are parsed once the type is known.
#[derive(Default, Deserialize)]
#[serde(expecting = "an object of attributes")]
pub struct Attributes<'a> {
    #[serde(borrow)]
    pub sdfg: Option<Element<'a>>,
    pub name: Leaf<'a>,
    pub label: Leaf<'a>,
    pub _arrays: Leaf<'a>,
    pub symbols: Leaf<'a>,
    pub constants_prop: Leaf<'a>,
    pub openmp_sections: Leaf<'a>,
    pub using_explicit_control_flow: Leaf<'a>,
    pub loop_variable: Leaf<'a>,
    pub init_statement: Leaf<'a>,
    pub loop_condition: Leaf<'a>,
    pub update_statement: Leaf<'a>,
    pub inverted: Leaf<'a>,
    pub data: Leaf<'a>,
    pub setzero: Leaf<'a>,
    pub params: Leaf<'a>,
    pub range: Leaf<'a>,
    pub schedule: Leaf<'a>,
    pub symbol_mapping: Leaf<'a>,
    pub code: Leaf<'a>,
    pub beta: Leaf<'a>,
    pub identity: Leaf<'a>,
}

pub type Leaf<'a> = Option<&'a RawValue>;

/// An edge between nodes or between blocks.
#[derive(Deserialize)]
#[serde(expecting = "an edge")]
pub struct Edge<'a> {
    #[serde(borrow)]
    pub src: &'a RawValue,
    pub dst: &'a RawValue,
    pub src_connector: Option<String>,
    pub dst_connector: Option<String>,
    pub attributes: EdgeAttributes,
}

#[derive(Deserialize)]
#[serde(expecting = "an edge's attributes")]
pub struct EdgeAttributes {
    pub data: EdgeData,
}

#[derive(Deserialize)]
#[serde(expecting = "a memlet or an interstate edge")]
pub struct EdgeData {
    #[serde(default)]
    pub attributes: Box<Movement>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "the attributes of a memlet or an interstate edge")]
pub struct Movement {
    pub data: Option<String>,
    pub subset: Option<Subset>,
    pub other_subset: Option<Subset>,
    pub dynamic: bool,
    pub wcr: Option<IgnoredAny>,
    pub condition: Option<Text>,
    pub assignments: BTreeMap<String, Text>,
}

#[derive(Deserialize)]
#[serde(expecting = "a subset")]
pub struct Subset {
    ranges: Option<Vec<Range>>,
    indices: Option<Vec<Text>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a range")]
struct Range {
    start: Text,
    end: Text,
    step: Option<Text>,
    tile: Option<Text>,
}

impl Subset {
    pub fn into_ranges(self) -> Option<Vec<model::Range>> {
        let or_one = |text: Option<Text>| text.map_or_else(|| "1".into(), |text| text.0);
        let range =
            |start, end, step, tile| model::Range { start, end, step: or_one(step), tile: or_one(tile) };
        match self.ranges {
            Some(all) => Some(all.into_iter().map(|r| range(r.start.0, r.end.0, r.step, r.tile)).collect()),
            None => Some(self.indices?.into_iter().map(|i| range(i.0.clone(), i.0, None, None)).collect()),
        }
    }
}

#[derive(Deserialize)]
#[serde(expecting = "a data descriptor")]
pub struct Descriptor<'a> {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(borrow)]
    pub attributes: &'a RawValue,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a data descriptor's attributes")]
pub struct Layout<'a> {
    pub dtype: Option<serde_json::Value>,
    pub storage: Option<Text>,
    pub lifetime: Lifetime,
    pub transient: bool,
    pub pool: bool,
    pub total_size: Option<Text>,
    pub shape: Vec<Text>,
    pub strides: Option<Vec<Text>>,
    pub offset: Option<Vec<Text>>,
    #[serde(borrow)]
    pub members: Leaf<'a>,
}

/// An expression, a piece of code or a variant's name, bare or in the object that DaCe wraps it in.
pub struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Any;
        impl<'de> Visitor<'de> for Any {
            type Value = String;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an expression or a name")
            }
            fn visit_str<E>(self, text: &str) -> Result<String, E> {
                Ok(text.into())
            }
            fn visit_bool<E>(self, truth: bool) -> Result<String, E> {
                Ok(u8::from(truth).to_string())
            }
            fn visit_i64<E>(self, number: i64) -> Result<String, E> {
                Ok(number.to_string())
            }
            fn visit_u64<E>(self, number: u64) -> Result<String, E> {
                Ok(number.to_string())
            }
            fn visit_f64<E>(self, number: f64) -> Result<String, E> {
                Ok(format!("{number:?}"))
            }
            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<String, A::Error> {
                let (mut found, mut exact) = (None, None);
                while let Some(key) = map.next_key::<String>()? {
                    match key.as_str() {
                        // DaCe counts and allocates by a bound's over-approximation.
                        "string_data" | "approx" => {
                            found = Some(map.next_value::<Option<String>>()?.unwrap_or_default());
                        }
                        "main" => exact = Some(map.next_value::<String>()?),
                        "type" if found.is_none() => {
                            found = map.next_value::<String>()?.rsplit('.').next().map(String::from);
                        }
                        _ => _ = map.next_value::<IgnoredAny>()?,
                    }
                }
                if let (Some(exact), Some(estimate)) = (exact, &found) {
                    return Ok(format!("{exact} (~{estimate})"));
                }
                found.ok_or_else(|| de::Error::invalid_type(de::Unexpected::Map, &self))
            }
        }
        input.deserialize_any(Any).map(Text)
    }
}

/// An object's entries in order. A list of pairs reads the same.
pub struct Entries<T>(pub Vec<(String, T)>);

impl<T> Default for Entries<T> {
    fn default() -> Self {
        Entries(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Entries<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Pairs<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Pairs<T> {
            type Value = Vec<(String, T)>;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }
            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose()).collect()
            }
            fn visit_seq<A: de::SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
                std::iter::from_fn(|| list.next_element().transpose()).collect()
            }
        }
        input.deserialize_any(Pairs(PhantomData)).map(Entries)
    }
}
